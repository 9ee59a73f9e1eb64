"""The steps that the registry takes by itself at start, for the shipped bundles and `bundles`."""

import logging
from importlib.resources import as_file, files

from oncopinion.bundle.files import Bundle
from oncopinion.platform import actions
from oncopinion.platform.auth import PRODUCT
from oncopinion.platform.errors import ConfigurationError
from oncopinion.registry.audit.log import event
from oncopinion.registry.models.catalog import Catalog
from oncopinion.registry.models.lifecycle import Lifecycle
from oncopinion.registry.store import Store

_log = logging.getLogger(__name__)
_DECISIONS = (
    actions.MODEL_PROMOTED,
    actions.MODEL_ROLLED_BACK,
    actions.MODEL_RETIRED,
    actions.MODEL_RECALLED,
)


def begin_production(store: Store) -> None:
    """The shipped bundles are registered, and wait for approval like any other."""
    with store.database.writing() as connection:
        if not store.catalog_in(connection).production:
            store.add_steps(connection, [event(actions.PRODUCTION_BEGUN, PRODUCT)])
    _register_shipped(store)
    if not store.catalog().champions:
        _log.warning("no model is in service: approve and promote one with `oncopinion model`")


def deploy_for_evaluation(store: Store) -> None:
    """A site's bundle replaces a shipped one of the same name. People's decisions stand."""
    steps = Lifecycle(store, PRODUCT, "local mode")
    digests = _register_shipped(store)
    digests += [steps.register(Bundle.read(folder)) for folder in store.settings.bundles]
    catalog = store.catalog()
    wanted = {catalog.versions[digest].model.name: catalog.versions[digest] for digest in digests}
    decided = _decided_by_people(catalog)
    for name, version in wanted.items():
        if not version.HasField("recall") and not version.HasField("approval"):
            steps.approve_for_evaluation(version.model)
        in_place = catalog.champions.get(name) == version.model.digest
        if not (in_place or name in decided or version.HasField("recall")):
            steps.promote(version.model)
    for name in catalog.champions.keys() - wanted.keys() - decided:
        steps.retire(catalog.versions[catalog.champions[name]].model)


def require_bundles(store: Store) -> None:
    served = store.catalog().champions.values()
    for folder in store.settings.bundles:
        if Bundle.read(folder).digest not in served:
            raise ConfigurationError(
                f"{folder} of `bundles` is not served, because another process uses this home "
                "folder, or a person chose otherwise; remove it there, and use `oncopinion model`"
            )


def _register_shipped(store: Store) -> list[str]:
    steps = Lifecycle(store, PRODUCT, "shipped")
    with as_file(files("oncopinion_models") / "reference") as reference:
        bundles = (Bundle.read(folder, trusted=True) for folder in sorted(reference.glob("*/")))
        return [steps.register(bundle, shipped=True) for bundle in bundles]


def _decided_by_people(catalog: Catalog) -> set[str]:
    records = (step.record for step in catalog.steps)
    return {
        r.models[0].name for r in records if r.action in _DECISIONS and r.actor != PRODUCT.actor
    }
