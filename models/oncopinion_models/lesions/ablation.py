"""What each block gives at a site that training never saw."""

from pathlib import Path

from oncopinion.bundle.card import Figures
from oncopinion.bundle.lesions.reading import Networks
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.lesions.recipe import LesionRecipe
from oncopinion_models.lesions.scoring import answer_directly, headline
from oncopinion_models.lesions.training import LesionProject
from oncopinion_models.recipe import checked, overridden, read_recipe
from oncopinion_models.runs import Log

BASE = "base"


def run_ablations(name: str, data: Path, only: list[str], cache: Path | None, log: Log) -> Figures:
    """On the half of the unseen site that is not sealed."""
    values = read_recipe(name)
    rows = values.get("ablations", {})
    if not rows or set(only) - set(rows):
        raise ConfigurationError(f"the recipe's ablations are: {', '.join(rows) or 'none'}")
    base = overridden(values, rows.get(BASE, {}))
    recipes = {row: checked(LesionRecipe, overridden(base, rows[row])) for row in only or rows}
    if not all(recipe.data.unseen_site for recipe in recipes.values()):
        raise ConfigurationError("an ablation needs `data.unseen_site`")
    figures = {}
    for row, recipe in recipes.items():
        log(f"ablation: {row}")
        project = LesionProject(recipe, data, cache)
        reader = project.reader(lambda loss: None, log)
        decider, card = project.decider_and_card(reader)
        networks = Networks(recipe.steps, reader.read, decider.decide)
        examples = project.split.half_of_unseen_site(sealed=False)
        with reader.quickly():
            figures[row] = headline(
                [answer_directly(networks, card.abstention, e) for e in examples]
            )
    return figures
