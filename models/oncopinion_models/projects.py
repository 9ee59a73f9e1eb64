"""From a recipe's name to the code for its kind of model."""

from pathlib import Path

from oncopinion_models.recipe import checked, read_recipe
from oncopinion_models.runs import Project


def load_project(name_or_path: str, data: Path, cache: Path | None = None) -> Project:
    values = read_recipe(name_or_path)
    if values.get("kind") == "lesions":
        from oncopinion_models.lesions.recipe import LesionRecipe
        from oncopinion_models.lesions.training import LesionProject

        return LesionProject(checked(LesionRecipe, values), data, cache)
    if values.get("kind") == "omics":
        from oncopinion_models.omics.recipe import OmicsRecipe
        from oncopinion_models.omics.training import OmicsProject

        return OmicsProject(checked(OmicsRecipe, values), data, cache)
    from oncopinion_models.genomic.recipe import Recipe
    from oncopinion_models.genomic.training import GenomicProject

    return GenomicProject(checked(Recipe, values), data)
