"""Omics recipes beside their controls, as one Markdown table."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from oncopinion_models.omics.recipe import load_recipe, recipe_names
from oncopinion_models.omics.study import load_study
from oncopinion_models.validation.fits import Fits
from oncopinion_models.validation.omics import external, resampled
from oncopinion_models.validation.scoring import CONTROLS, MODEL, Evaluation, verdict

_MARKS = {"ahead": " ▲", "behind": " ▼", "level": ""}


def compare(
    names: Sequence[str], data: Path, cache: Path | None, log: Callable[[str], None]
) -> Iterator[str]:
    """A line at a time. No names means all the shipped omics recipes."""
    recipes = [load_recipe(name) for name in names or recipe_names()]
    titles = ["recipe", "patients", "n", "measure", MODEL, *CONTROLS]
    yield _line([title.capitalize() if title != "n" else title for title in titles])
    yield _line(["---"] * len(titles))
    for recipe in recipes:
        log(recipe.card.name)
        fits = Fits(load_study(recipe, data), cache, log)
        for position, evaluation in enumerate([resampled(fits), *external(fits)]):
            name = evaluation.name if position else f"{recipe.data.folder.name}, resampled"
            yield _line(["" if position else f"`{recipe.card.name}`", name, *_cells(evaluation)])


def _cells(evaluation: Evaluation) -> Iterator[str]:
    yield f"{evaluation.outcome.patient_count:,}"
    yield evaluation.main.name
    for who in (MODEL, *CONTROLS):
        figure = evaluation.scores.get(who, {}).get(evaluation.main.name)
        mark = _MARKS[verdict(lead)] if (lead := evaluation.leads.get(who)) else ""
        yield f"{figure.value:.3f} ({figure.low:.2f} to {figure.high:.2f}){mark}" if figure else ""


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
