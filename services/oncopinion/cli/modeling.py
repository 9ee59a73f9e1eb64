"""The commands that make and measure models."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
import typer

from oncopinion.cli import options
from oncopinion.cli.opinions import cases_in
from oncopinion.cli.terminal import errors, output, plain, table
from oncopinion.platform.errors import ConfigurationError, InputError

if TYPE_CHECKING:
    from oncopinion.bundle.card import Figures
    from oncopinion.client import Client

Recipe = Annotated[str, typer.Argument(help="A shipped recipe's name, or a TOML file.")]
Data = Annotated[
    Path,
    typer.Option(exists=True, file_okay=False, help="The folder that the recipe's paths are in."),
]
Cache = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="Keeps fits, so that a stopped run resumes."),
]


def train(
    recipe: Recipe,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(help="Where to write the bundle. Default: build/NAME.")
    ] = None,
    cache: Cache = None,
) -> None:
    """Train, calibrate, export and validate a model, tracked in MLflow."""
    from oncopinion.platform.settings import load_settings

    with _training_extra():
        from oncopinion_models.projects import load_project
        from oncopinion_models.runs import train_bundle

        project = load_project(recipe, data, cache)
    out = out or Path("build") / project.name
    bundle = train_bundle(project, out, load_settings(), _progress)
    folds = {f"development: {name}": row for name, row in bundle.card.cross_validation.items()}
    _print_figures(folds | bundle.card.validation)
    output.print(plain(f"Wrote {out} ({bundle.digest})"), soft_wrap=True)


def validate(
    model: Annotated[
        str, typer.Argument(help="With --data, a recipe. With --cases, a model's name or bundle.")
    ],
    data: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="The folder of the recipe's paths."),
    ] = None,
    cases: Annotated[
        Path | None,
        typer.Option(exists=True, help="Your own cohort, in a form that `batch` reads."),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A table of those cases' outcomes."),
    ] = None,
    covariate: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column of --labels for the controls; repeatable."),
    ] = None,
    assay: options.AssayName = None,
    report: Annotated[
        Path, typer.Option(dir_okay=False, metavar="F.html", help="Where to write the report.")
    ] = Path("build/validation.html"),
    cache: Cache = None,
    json: options.Json = False,
    server: options.Server = None,
) -> None:
    """Score a model beside plain controls, on its recipe's patients or on your own."""
    if bool(data) == bool(cases or labels or covariate or assay) or bool(cases) != bool(labels):
        raise InputError("give --data alone for a recipe, or --cases and --labels for your cohort")
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError("--report must name an .html file")

    def connect(bundle: Path | None) -> AbstractContextManager["Client"]:
        return options.connect(server) if server else scratch_client(bundle)

    with _training_extra():
        from oncopinion_models.runs import scratch_client
        from oncopinion_models.validation.commands import validate_at_site, validate_recipe

        if data:
            figures = validate_recipe(model, data, cache, connect, report, _progress)
        elif cases and labels:
            documents, tested = (
                cases_in(cases.resolve(), labels.resolve()),
                options.read_assay(assay),
            )
            figures = validate_at_site(
                model, documents, labels, covariate or [], tested, connect, report, _progress
            )
    _report(figures, json=json)
    errors.print(plain(f"Wrote {report}"), soft_wrap=True)


def compare(
    data: Data,
    recipes: Annotated[
        list[str] | None, typer.Argument(help="Omics recipes. Default: all that are shipped.")
    ] = None,
    cache: Cache = None,
) -> None:
    """Print a Markdown table of omics recipes beside their controls."""
    with _training_extra():
        from oncopinion_models.validation import comparison

    for line in comparison.compare(recipes or [], data, cache, _progress):
        typer.echo(line)


def ablate(
    recipe: Recipe,
    data: Data,
    only: Annotated[list[str] | None, typer.Option(help="Run this row alone; repeatable.")] = None,
    cache: Cache = None,
    json: options.Json = False,
) -> None:
    """Train each of an imaging recipe's ablations, and score it at the unseen site."""
    with _training_extra():
        from oncopinion_models.lesions.ablation import run_ablations

    _report(run_ablations(recipe, data, only or [], cache, _progress), json=json)


def _report(figures: "Figures", *, json: bool) -> None:
    if json:
        typer.echo(orjson.dumps(figures, default=dict, option=orjson.OPT_INDENT_2))
    else:
        _print_figures(figures)


@contextmanager
def _training_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigurationError(
            f"{error.name} is missing; install the package with its `train` extra"
        ) from None


def _progress(message: str) -> None:
    errors.print(message, style="dim")


def _print_figures(figures: "Figures") -> None:
    listing = table("Patients", "Measure", "Value", "95% interval", "n", right=(2, 4))
    for name, measures in figures.items():
        for position, (measure, figure) in enumerate(measures.items()):
            listing.add_row(
                plain("" if position else name),
                measure,
                f"{figure.value:.3f}",
                f"{figure.low:.3f} to {figure.high:.3f}",
                str(figure.patients),
            )
    output.print(listing)
