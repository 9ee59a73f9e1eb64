"""The two ways of `oncopinion validate`: a recipe on its data, and a bundle on a site's cohort."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from importlib.resources import files
from pathlib import Path

from oncopinion.bundle.card import Figures
from oncopinion.bundle.files import Bundle
from oncopinion.client import Client
from oncopinion.client.documents import Source
from oncopinion.client.opinions import AssayLike
from oncopinion.platform.errors import NotFoundError
from oncopinion.platform.settings import load_settings
from oncopinion_models.projects import load_project
from oncopinion_models.runs import Log
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.labels import read_labels
from oncopinion_models.validation.report import write_report
from oncopinion_models.validation.served import examine_site

Connect = Callable[[Path | None], AbstractContextManager[Client]]
"""To services that serve this bundle, or else what the settings say."""


def validate_recipe(
    recipe: str, data: Path, cache: Path | None, connect: Connect, report: Path, log: Log
) -> Figures:
    project = load_project(recipe, data, cache)
    with connect(None) as client:
        further, findings = project.validate(client, log), project.findings(client, log)
    write_report(report, project.recipe.card, findings, further)
    return further | findings.validation | findings.cross_validation


def validate_at_site(
    model: str,
    cases: Mapping[str, Source | list[bytes]],
    labels: Path,
    covariates: Sequence[str],
    assay: AssayLike,
    connect: Connect,
    report: Path,
    log: Log,
) -> Figures:
    folder, bundle = _find(model)
    known = read_labels(labels, bundle.card)
    with connect(folder) as client:
        evaluation = examine_site(client, bundle, cases, known, covariates, assay, log)
    findings = Findings([evaluation], digest=bundle.digest)
    claimed = bundle.card.validation | bundle.card.cross_validation
    write_report(
        report, bundle.card, findings, {f"On the card: {n}": f for n, f in claimed.items()}
    )
    return findings.validation


def _find(model: str) -> tuple[Path | None, Bundle]:
    """A bundle of the settings stands before a shipped one of that name, as it does in service."""
    for folder in reversed(load_settings().bundles):
        if (bundle := Bundle.read(folder)).card.name == model:
            return folder, bundle
    for shipped in (files("oncopinion_models") / "reference").iterdir():
        if shipped.name == model:
            return None, Bundle.read(Path(str(shipped)), trusted=True)
    if not Path(model).is_dir():
        raise NotFoundError(f"{model} is neither a model's name nor a bundle's folder")
    return Path(model), Bundle.read(Path(model))
