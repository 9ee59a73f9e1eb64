"""All that a validation found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from oncopinion.bundle.card import Figure, Figures
from oncopinion.bundle.omics.card import PATHWAY_CHECKS
from oncopinion_models import metrics
from oncopinion_models.validation.scoring import Evaluation
from oncopinion_models.validation.trust import Enrichment, Standing

if TYPE_CHECKING:
    from oncopinion_models.validation.cross_checks import CrossCheck


@dataclass(frozen=True)
class PathwayChecks:
    standing: Standing
    titles: Mapping[str, str]  # By node id, as are the sizes in genes.
    sizes: Mapping[str, int]
    shuffles: int
    drivers: Enrichment | None
    recovered: Sequence[bool]  # For each planted pathway: whether it reached the top ten.
    planted_over_bar: int  # It shows how much a lack of stable pathways means.
    stable_when_shuffled: int
    measure: str
    score_when_shuffled: Figure
    chance: float

    def for_card(self) -> dict[str, Figure]:
        """The shares are of pathways, not of patients."""
        nodes, stable = range(len(self.standing.names)), len(self.standing.stable)
        shares = {
            "stable": [node < stable for node in nodes],
            "stable with shuffled labels": [node < self.stable_when_shuffled for node in nodes],
            "planted pathways in the top ten": self.recovered,
        }
        shuffled = {f"{self.measure} with shuffled labels": self.score_when_shuffled}
        return metrics.proportions(shares) | shuffled


@dataclass(frozen=True)
class Findings:
    tests: Sequence[Evaluation]  # On patients apart from those of development.
    development: Evaluation | None = None  # By resampling.
    pathways: PathwayChecks | None = None
    cross_checks: Sequence["CrossCheck"] = ()
    digest: str = ""  # Of the bundle. Empty if a recipe was fitted for this alone.

    @property
    def evaluations(self) -> list[Evaluation]:
        return [*self.tests, *filter(None, [self.development])]

    @property
    def cross_validation(self) -> Figures:
        figures = self.development.for_card() if self.development else {}
        return figures | ({PATHWAY_CHECKS: self.pathways.for_card()} if self.pathways else {})

    @property
    def validation(self) -> Figures:
        return {name: its for test in self.tests for name, its in test.for_card().items()}
