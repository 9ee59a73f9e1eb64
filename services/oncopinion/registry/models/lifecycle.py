"""The steps in a version's life. Each is decided and audited in one transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from oncopinion.bundle.card import Card
from oncopinion.bundle.files import Bundle
from oncopinion.platform import actions
from oncopinion.platform.auth import PRODUCT
from oncopinion.platform.errors import (
    BundleRejectedError,
    ConfigurationError,
    InputError,
    IntegrityError,
    NotAllowedError,
    NotFoundError,
)
from oncopinion.registry.audit.log import Entry, event, named
from oncopinion.registry.models.catalog import Catalog
from oncopinion.registry.models.policy import hold_to_policy
from oncopinion.registry.store import Store
from oncopinion.v1.models_pb2 import STAGE_CHAMPION, STAGE_SHADOW, Version
from oncopinion.v1.opinion_pb2 import ModelVersion
from oncopinion.v1.registry_pb2 import Caller

# The version concerned, and the action to record, if anything is left to do.
_Decision = tuple[ModelVersion, str | None]

_LONGEST_REASON = 500
_CHECKED = "Its card, operators and check cases pass."


class Lifecycle:
    """Each method returns the digest of the version that it concerned."""

    def __init__(self, store: Store, caller: Caller, reason: str = "") -> None:
        self._store, self._caller, self._reason = store, caller, " ".join(reason.split())
        if len(self._reason) > _LONGEST_REASON:
            raise InputError(f"a reason is at most {_LONGEST_REASON} characters")

    def register(self, bundle: Bundle, *, shipped: bool = False) -> str:
        """A bundle that comes with the settings meets the policy when a person approves it."""
        if bundle.digest in self._store.catalog().versions:
            bundle.store(self._store.bundles)
            return bundle.digest
        checks = self._checked(bundle, shipped=shipped)
        bundle.store(self._store.bundles)

        def decide(catalog: Catalog) -> _Decision:
            number = str(len(catalog.of(bundle.card.name)) + 1)
            model = ModelVersion(name=bundle.card.name, version=number, digest=bundle.digest)
            return model, None if bundle.digest in catalog.versions else actions.MODEL_REGISTERED

        return self._take(decide, checks=checks)

    def approve(self, asked: ModelVersion) -> str:
        version = _not_recalled(self._store.catalog().find(asked))
        if asked.digest.strip().lower() != version.model.digest:
            raise NotAllowedError(f"{_title(version)} does not have that digest; give all of it")
        if version.registrant.casefold() == self._caller.actor.casefold():
            raise NotAllowedError(
                f"{_title(version)} must be approved by another than its registrant"
            )
        if (approver := version.approval.approver) == self._caller.actor:
            return version.model.digest
        if approver:
            raise NotAllowedError(f"{_title(version)} has been approved already, by {approver}")
        checks = self._against_policy(Bundle.fetch(self._store.bundles, version.model.digest).card)
        return self._approve(asked, checks=checks)

    def approve_for_evaluation(self, asked: ModelVersion) -> str:
        return self._approve(asked)

    def shadow(self, asked: ModelVersion, *, stop: bool) -> str:
        def decide(catalog: Catalog) -> _Decision:
            version = catalog.find(asked)
            running = version.stage == STAGE_SHADOW
            if stop:
                return version.model, actions.MODEL_UNSHADOWED if running else None
            if _approved(version).stage == STAGE_CHAMPION:
                raise NotAllowedError(f"{_title(version)} is the champion")
            _champion(catalog, asked.name)
            return version.model, None if running else actions.MODEL_SHADOWED

        return self._take(decide, loads=not stop)

    def promote(self, asked: ModelVersion) -> str:
        """The champion may have changed since the approval, so the policy is applied again."""
        digest = _approved(self._store.catalog().find(asked)).model.digest
        self._against_policy(Bundle.fetch_card(self._store.bundles, digest))

        def decide(catalog: Catalog) -> _Decision:
            version = _approved(catalog.find(asked))
            return (
                version.model,
                None if version.stage == STAGE_CHAMPION else actions.MODEL_PROMOTED,
            )

        return self._take(decide, loads=True)

    def roll_back(self, asked: ModelVersion) -> str:
        def decide(catalog: Catalog) -> _Decision:
            name = catalog.known_name(asked.name)
            if asked.version and catalog.find(asked).stage != STAGE_CHAMPION:
                raise NotAllowedError(f"{_title(catalog.find(asked))} is not the champion")
            if not (earlier := catalog.earlier_champions.get(name)):
                raise NotAllowedError(f"{name} has no earlier champion to return to")
            return catalog.versions[earlier[-1]].model, actions.MODEL_ROLLED_BACK

        return self._take(decide, loads=True)

    def retire(self, asked: ModelVersion) -> str:
        return self._take(lambda catalog: (_champion(catalog, asked.name), actions.MODEL_RETIRED))

    def recall(self, asked: ModelVersion) -> str:
        if not self._reason:
            raise InputError("a recall needs a reason, which is shown with the version's opinions")

        def decide(catalog: Catalog) -> _Decision:
            version = catalog.find(asked)
            return version.model, None if version.HasField("recall") else actions.MODEL_RECALLED

        return self._take(decide)

    def _approve(self, asked: ModelVersion, checks: Sequence[str] = ()) -> str:
        def decide(catalog: Catalog) -> _Decision:
            version = _not_recalled(catalog.find(asked))
            return version.model, None if version.HasField("approval") else actions.MODEL_APPROVED

        return self._take(decide, checks=checks)

    def _checked(self, bundle: Bundle, *, shipped: bool) -> list[str]:
        # Loading ONNX takes time that a registry with nothing new need not spend.
        from oncopinion.bundle.verification import verify_apart, verify_bundle

        with self._rejecting(bundle, IntegrityError):
            bundle.check_names()
        # A damaged champion is no fault of this bundle.
        with self._rejecting(bundle, BundleRejectedError):
            notes = self._against_policy(bundle.card)
        with self._rejecting(bundle, IntegrityError):
            notes += (verify_bundle if shipped else verify_apart)(bundle, self._store.settings)
        return [_CHECKED, *notes]

    @contextmanager
    def _rejecting(self, bundle: Bundle, cause: type[Exception]) -> Iterator[None]:
        try:
            yield
        except cause as error:
            model = ModelVersion(name=bundle.name_if_valid(), digest=bundle.digest)
            with self._store.database.writing() as connection:
                rejection = self._event(actions.MODEL_REJECTED, model, reason=str(error)[:2000])
                self._store.add_steps(connection, [rejection])
            raise BundleRejectedError(str(error)) from None

    def _against_policy(self, card: Card) -> list[str]:
        """A retired model is compared with its last champion."""
        if self._caller == PRODUCT:
            return []
        catalog, champion = self._store.catalog(), None
        earlier = catalog.earlier_champions.get(card.name, [])
        if digest := catalog.champions.get(card.name) or next(reversed(earlier), None):
            try:
                champion = Bundle.fetch_card(self._store.bundles, digest)
            except (IntegrityError, NotFoundError) as error:
                raise IntegrityError(
                    f"{_title(catalog.versions[digest])} is damaged; register it again: {error}"
                ) from None
        return hold_to_policy(card, champion, self._store.settings.policy)

    def _take(
        self, decide: Callable[[Catalog], _Decision], *, loads: bool = False, **details: object
    ) -> str:
        if loads:
            # A damaged bundle is refused here, and not found later by each replica.
            Bundle.fetch(self._store.bundles, decide(self._store.catalog())[0].digest)
        with self._store.database.writing() as connection:
            catalog = self._store.catalog_in(connection)
            require_mode(self._store, catalog)
            model, action = decide(catalog)
            if action:
                self._store.add_steps(connection, [self._event(action, model, **details)])
        return model.digest

    def _event(self, action: str, model: ModelVersion, **details: object) -> Entry:
        # A step concerns every organization.
        whose = Caller(actor=self._caller.actor)
        return event(action, whose, **{"models": named([model]), "reason": self._reason} | details)


def require_mode(store: Store, catalog: Catalog) -> None:
    if catalog.production and store.settings.mode == "local":
        raise ConfigurationError("this database is in production; set `mode` to `production`")


def _title(version: Version) -> str:
    return f"{version.model.name} version {version.model.version}"


def _not_recalled(version: Version) -> Version:
    if version.HasField("recall"):
        raise NotAllowedError(f"{_title(version)} has been recalled")
    return version


def _approved(version: Version) -> Version:
    if not _not_recalled(version).HasField("approval"):
        raise NotAllowedError(f"{_title(version)} has not been approved")
    return version


def _champion(catalog: Catalog, name: str) -> ModelVersion:
    if not (digest := catalog.champions.get(catalog.known_name(name))):
        raise NotAllowedError(f"{catalog.known_name(name)} has no champion")
    return catalog.versions[digest].model
