"""The `[validation]` section of a recipe."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from oncopinion.platform.sections import Strict


class Plan(Strict):
    method: Literal["cross-validation", ".632+"] = "cross-validation"
    folds: int = Field(default=5, ge=2)
    rounds: int = Field(default=50, ge=2)  # Of the .632+ bootstrap.
    seeds: int = Field(default=5, ge=2)
    # With 19, chance makes some pathway stand out in one fit of 20. 0 skips the pathway checks.
    shuffles: int = Field(default=19, ge=0)
    plantings: int = Field(default=4, ge=0)  # Fits to labels made from five pathways each.
    drivers: Path | None = None  # Within the data folder: a table with a column of genes.
    seed: int = Field(default=0, ge=0)

    @field_validator("shuffles")
    @classmethod
    def _are_enough(cls, shuffles: int) -> int:
        if 0 < shuffles < 9:
            raise ValueError("under 9 would call pathways stable by chance too often")
        return shuffles
