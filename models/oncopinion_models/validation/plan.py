"""The `[validation]` section of a recipe."""

from typing import Any, Literal

from pydantic import Field

from oncopinion.platform.sections import Strict


class Plan(Strict):
    method: Literal["cross-validation", ".632+"] = "cross-validation"
    folds: int = Field(default=5, ge=2)
    rounds: int = Field(default=50, ge=2)  # Of the .632+ bootstrap.
    # Changes to the recipe, among which each fold chooses on its own training patients.
    candidates: list[dict[str, Any]] = []
    subgroups: list[str] = []  # Columns of the table of samples.
    seeds: int = Field(default=5, ge=2)
    # With 19, chance makes some pathway stand out in one fit of 20. 0 skips the pathway checks.
    shuffles: int = Field(default=19, ge=0)
    seed: int = 0
