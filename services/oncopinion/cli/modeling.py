"""The commands that make and measure models."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
import typer

from oncopinion.cli import options
from oncopinion.cli.terminal import errors, output, plain, table
from oncopinion.platform.errors import ConfigurationError

if TYPE_CHECKING:
    from oncopinion.bundle.card import Figures

Recipe = Annotated[str, typer.Argument(help="A shipped recipe's name, or a TOML file.")]
Data = Annotated[
    Path,
    typer.Option(exists=True, file_okay=False, help="The folder that the recipe's paths are in."),
]
Cache = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="Keeps trained image networks, and uses them again."),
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
    recipe: Recipe, data: Data, json: options.Json = False, server: options.Server = None
) -> None:
    """Send the recipe's test patients through the service, and score the answers."""
    with _training_extra():
        from oncopinion_models.projects import load_project
        from oncopinion_models.runs import scratch_client

        project = load_project(recipe, data)
    with options.connect(server) if server else scratch_client() as client:
        _report(project.validate(client, _progress), json=json)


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
                "" if position else name,
                measure,
                f"{figure.value:.3f}",
                f"{figure.low:.3f} to {figure.high:.3f}",
                str(figure.patients),
            )
    output.print(listing)
