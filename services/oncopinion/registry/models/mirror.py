"""Keeps MLflow in line with the catalog, and flags what someone else changed there."""

import logging
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.tracking import BUNDLE_FOLDER, log_bundle, log_files
from oncopinion.platform import actions
from oncopinion.platform.auth import PRODUCT
from oncopinion.platform.errors import IntegrityError, NotFoundError
from oncopinion.platform.tracking import experiment_id, mlflow_client, mlflow_failures
from oncopinion.registry.audit.log import event, named
from oncopinion.registry.models.catalog import Catalog
from oncopinion.registry.store import Store
from oncopinion.v1.models_pb2 import STAGE_CHAMPION, STAGE_SHADOW, Stage, Version
from oncopinion.v1.opinion_pb2 import ModelVersion

Files = Literal["none", "live", "all"]

_log = logging.getLogger(__name__)
# The last step that MLflow was told of. It tells a tampered copy from one that is only behind.
_STEP_TAG = "oncopinion.step"


def mirror(store: Store, files: Files = "none") -> list[str]:
    """The flags raised. `files` says which versions' files to compare as well."""
    with store.database.alone("mlflow"), mlflow_failures():
        client, catalog = mlflow_client(store.settings), store.catalog()
        return [
            flag
            for name in catalog.names()
            for flag in _Mirror(store, client, catalog, name).run(files)
        ]


class _Mirror:
    def __init__(self, store: Store, client: Any, catalog: Catalog, name: str) -> None:
        self._store, self._client, self._now, self._name = store, client, catalog, name
        self._experiment = experiment_id(client, store.settings, name)
        self._flags: list[str] = []

    def run(self, files: Files) -> list[str]:
        client, name, versions = self._client, self._name, self._now.of(self._name)
        if not client.search_registered_models(f"name = '{name}'"):
            card = Bundle.fetch_card(self._store.bundles, versions[0].model.digest)
            client.create_registered_model(name, description=card.intended_use)
        model = client.get_registered_model(name)
        experiment = client.get_experiment(self._experiment)
        told, hashes = experiment.tags.get(_STEP_TAG), [r.receipt.hash for r, _ in self._now.steps]
        before = Catalog(self._now.steps[: hashes.index(told) + 1 if told in hashes else 0])
        found = sorted(
            client.search_model_versions(f"name = '{name}'"), key=lambda v: int(v.version)
        )
        copies = {v.model.digest: self._copy_of(v, before, found, files) for v in versions}
        ours = {str(copy.version) for copy in copies.values()}
        for copy in found:
            if str(copy.version) not in ours and (
                tags := [t for t in copy.tags if t.startswith("oncopinion.")]
            ):
                self._flag(f"version {copy.version} is not the registry's, but has its tags")
                for tag in tags:
                    client.delete_model_version_tag(name, copy.version, tag)
        numbers = {digest: str(copy.version) for digest, copy in copies.items()}
        self._set_aliases({k: str(v) for k, v in model.aliases.items()}, before, numbers)
        if told != hashes[-1]:
            client.set_experiment_tag(self._experiment, _STEP_TAG, hashes[-1])
        return self._flags

    def _copy_of(self, version: Version, before: Catalog, found: list[Any], files: Files) -> Any:
        digest, earlier = version.model.digest, before.versions.get(version.model.digest)
        # By its number, if it is the digest that was changed.
        marks = [("digest", digest)] + [("oncopinion.version", version.model.version)] * bool(
            earlier
        )
        if not (
            copy := next(
                (c for key, value in marks for c in found if c.tags.get(key) == value), None
            )
        ):
            if earlier:
                self._flag(f"version {version.model.version} was deleted")
            return self._create(version)
        self._set_tags(version, earlier, copy)
        if files == "all" or (files == "live" and version.stage in (STAGE_CHAMPION, STAGE_SHADOW)):
            try:
                self._compare_files(version, copy.run_id)
            except (IntegrityError, NotFoundError) as error:
                self._flags.append(
                    f"{self._name} version {version.model.version} is damaged: {error}"
                )
        return copy

    def _create(self, version: Version) -> Any:
        client, digest = self._client, version.model.digest
        bundle = Bundle.fetch(self._store.bundles, digest)
        experiment = self._experiment
        # The run that trained it, if it was tracked here.
        if runs := client.search_runs([experiment], f"tags.digest = '{digest}'", max_results=1):
            run = runs[0].info
            log_files(client, run.run_id, bundle)
        else:
            run = client.create_run(experiment, run_name=f"version {version.model.version}").info
            log_bundle(client, run.run_id, bundle)
        return client.create_model_version(
            self._name,
            f"{run.artifact_uri}/{BUNDLE_FOLDER}",
            run.run_id,
            tags={key: value for key, value in _tags_of(version).items() if value},
            description=bundle.card.notice,
        )

    def _compare_files(self, version: Version, run: str) -> None:
        bundle = Bundle.fetch(self._store.bundles, version.model.digest)
        there = {Path(file.path).name for file in self._client.list_artifacts(run, BUNDLE_FOLDER)}
        with TemporaryDirectory() as folder:

            def content(name: str) -> bytes:
                path = self._client.download_artifacts(run, f"{BUNDLE_FOLDER}/{name}", folder)
                return Path(path).read_bytes()

            changed = [n for n, its in bundle.files.items() if n not in there or content(n) != its]
        if changed:
            self._flag(f"{', '.join(changed)} of version {version.model.version} was changed")
            log_files(self._client, run, bundle)

    def _set_tags(self, version: Version, before: Version | None, copy: Any) -> None:
        earlier, wanted = _tags_of(before) if before else {}, _tags_of(version)
        for key in wanted:
            if (value := copy.tags.get(key, "")) == wanted[key]:
                continue
            if before and value != earlier.get(key):
                self._flag(f"the tag {key} of version {version.model.version} was set to {value!r}")
            if wanted[key]:
                self._client.set_model_version_tag(self._name, copy.version, key, wanted[key])
            else:
                self._client.delete_model_version_tag(self._name, copy.version, key)

    def _set_aliases(
        self, found: Mapping[str, str], before: Catalog, numbers: Mapping[str, str]
    ) -> None:
        for alias, now, then in (
            ("champion", self._now.champions, before.champions),
            ("shadow", self._now.shadows, before.shadows),
        ):
            wanted, earlier = (
                numbers[h[self._name]] if self._name in h else None for h in (now, then)
            )
            if (number := found.get(alias)) == wanted:
                continue
            if number != earlier:
                self._flag(
                    f"the alias {alias} was {f'moved to version {number}' if number else 'removed'}"
                )
            if wanted:
                self._client.set_registered_model_alias(self._name, alias, wanted)
            else:
                self._client.delete_registered_model_alias(self._name, alias)

    def _flag(self, change: str) -> None:
        """Recorded before the repair, which removes the evidence."""
        flag = f"in MLflow, {self._name}: {change[:300]}"
        models = named([ModelVersion(name=self._name)])
        with self._store.database.writing() as connection:
            raised = event(actions.MODEL_FLAGGED, PRODUCT, models=models, reason=flag)
            self._store.add_steps(connection, [raised])
        _log.warning("%s; what is served has not changed", flag)
        self._flags.append(flag)


def _tags_of(version: Version) -> dict[str, str]:
    """An empty one should be absent."""
    purpose = " (for evaluation)" * version.approval.for_evaluation
    return {
        "digest": version.model.digest,
        "oncopinion.version": version.model.version,
        "oncopinion.stage": Stage.Name(version.stage).removeprefix("STAGE_").lower(),
        "oncopinion.registrant": version.registrant,
        "oncopinion.approver": version.approval.approver + purpose,
        "oncopinion.recall": version.recall.reason,
    }
