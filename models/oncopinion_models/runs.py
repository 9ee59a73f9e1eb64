"""What training any kind of model involves: an MLflow run, and services to validate on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from oncopinion.bundle.card import Card, Description, Figures
from oncopinion.bundle.files import CARD, Bundle
from oncopinion.bundle.omics.references import References
from oncopinion.bundle.tracking import log_bundle
from oncopinion.client import Client
from oncopinion.knowledge.panels import Panels
from oncopinion.platform.settings import Settings, load_settings
from oncopinion.platform.tracking import experiment_id, mlflow_client, mlflow_failures
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.report import REPORT, write_report

Log = Callable[[str], None]
OnLoss = Callable[[float], None]


class AnyRecipe(Protocol):
    @property
    def card(self) -> Description: ...

    def model_dump(self, *, mode: str, exclude: set[str]) -> dict[str, Any]: ...


class Project(Protocol):
    """A recipe with its data."""

    @property
    def recipe(self) -> AnyRecipe: ...

    @property
    def name(self) -> str: ...

    def train(self, on_loss: OnLoss, log: Log) -> Bundle: ...

    def validate(self, client: Client, log: Log) -> Figures: ...

    def findings(self, client: Client, log: Log) -> Findings: ...


def train_bundle(project: Project, out: Path, settings: Settings, log: Log) -> Bundle:
    with mlflow_failures():
        client = mlflow_client(settings)
        run = client.create_run(experiment_id(client, settings, project.name)).info.run_id
        sections = project.recipe.model_dump(mode="json", exclude={"kind", "card", "ablations"})
        for section, values in sections.items():
            for name, value in values.items():
                client.log_param(run, f"{section}.{name}", value)
        losses: list[float] = []
        try:
            bundle = _validated(project.train(losses.append, log), project, out, log)
        except BaseException:
            client.set_terminated(run, "FAILED")
            raise
        for step, loss in enumerate(losses):
            client.log_metric(run, "loss", loss, step=step)
        log_bundle(client, run, bundle)
    return bundle


@contextmanager
def scratch_client(bundle: Path | None = None) -> Iterator[Client]:
    """The services with a throwaway home, so that test patients stay out of the site's records."""
    settings = load_settings()
    with TemporaryDirectory() as home:
        bundles = [bundle] if bundle else settings.bundles
        scratch = settings.apart(Path(home)).model_copy(update={"bundles": bundles})
        References(settings).copy_to(References(scratch))
        Panels(scratch.home).add(Panels(settings.home).current())
        with Client(in_process=True, settings=scratch) as client:
            yield client


@contextmanager
def serving(bundle: Bundle) -> Iterator[Client]:
    with TemporaryDirectory() as folder:
        bundle.write(Path(folder))
        with scratch_client(Path(folder)) as client:
            yield client


def with_card(bundle: Bundle, card: Card) -> Bundle:
    return Bundle({**bundle.files, CARD: card.model_dump_json(indent=1).encode()})


def _validated(bundle: Bundle, project: Project, out: Path, log: Log) -> Bundle:
    with serving(bundle) as client:
        further = project.validate(client, log) | bundle.card.validation
        findings = project.findings(client, log)
    figures = {
        "validation": further | findings.validation,
        "cross_validation": bundle.card.cross_validation | findings.cross_validation,
    }
    bundle = with_card(bundle, bundle.card.model_copy(update=figures))
    bundle.write(out)
    write_report(out / REPORT, bundle.card, replace(findings, digest=bundle.digest), further)
    return bundle
