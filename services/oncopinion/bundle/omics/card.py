"""The card of an omics model. Every family of network has this card and one graph signature.

The graph takes `values` and `measured`, both [batch, inputs], and `contrast` [batch, labels].
It ignores a value that was not measured, which then contributes nothing.
"""

from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat, field_validator, model_validator

from oncopinion.bundle.card import Card, Description, Figures, Positive, Share
from oncopinion.bundle.genomic.card import GRAPH, PathwayNode
from oncopinion.platform.sections import Strict

Layer = Literal[
    "mutation",  # 1 for a variant that changes the protein.
    "amplification",
    "deletion",  # 1 for a deep deletion.
    "expression",  # This and the next two are z-scores against a reference cohort.
    "methylation",
    "mirna",
    "clinical",  # In the characteristic's own unit.
    "drug",  # A bit of the drug's fingerprint.
]
REFERENCED: tuple[Layer, ...] = ("expression", "methylation", "mirna")
PATHWAY_CHECKS = "pathway checks"  # The group of figures that are not about patients.


class GraphOutputs(NamedTuple):
    """What a model lacks has a width of zero."""

    scores: NDArray[np.float32]  # [batch, labels], calibrated; see the heads.
    score_change: NDArray[np.float32]  # [batch]: the contrast's score, less the baseline's.
    input_contributions: NDArray[np.float32]  # [batch, inputs]; they sum to `score_change`.
    source_contributions: NDArray[np.float32]  # [batch, sources]; so do these.
    node_contributions: NDArray[np.float32]  # [batch, nodes, members]
    edge_contributions: NDArray[np.float32]  # [batch, edges]
    node_activity: NDArray[np.float32]  # [batch, nodes], if the card names an `activity`.
    strata: NDArray[np.float32]  # [batch, strata]: 1 for the patient's stratum.


class Input(Strict):
    layer: Layer
    name: str  # A gene, a miRNA, a characteristic of the Case, or a bit's number.
    equals: str = ""  # For a characteristic that is no number: 1 if it has this value, else 0.

    @property
    def source(self) -> str:
        return "drug" if self.layer == "drug" else self.name


class Source(Strict):
    """What the inputs of one `Input.source` are about."""

    name: str
    kind: Literal["gene", "mirna", "clinical factor", "drug"]


class Classes(Strict):
    """The softmax of the scores gives the labels' probabilities."""

    kind: Literal["classes"] = "classes"


class Survival(Strict):
    """The one score is a log relative hazard: S(t) = exp(-cumulative_hazard(t) * exp(score))."""

    kind: Literal["survival"] = "survival"
    horizon_months: Positive
    months: list[FiniteFloat]  # Rising from 0, with the horizon among them.
    cumulative_hazard: list[FiniteFloat]


class Regression(Strict):
    """The one score is the value."""

    kind: Literal["regression"] = "regression"
    margin: FiniteFloat  # Nine in ten held-out values lay this close to their score.


Head = Annotated[Classes | Survival | Regression, Field(discriminator="kind")]


class Attribution(Strict):
    method: str
    knowledge: str  # Its name and version.
    members: int
    sources: list[Source]
    nodes: list[PathwayNode]  # Pathways, assemblies, modules, neighborhoods or views.
    edges: list[tuple[int, int]] = []  # Pairs of sources that interact.
    activity: str = ""  # What `node_activity` measures.
    strata: list[str] = []
    rlipp: dict[str, FiniteFloat] = {}  # By node: how much better it predicts than its children.


class Exclusion(Strict):
    """Patients for whom the model would mislead."""

    characteristic: str
    values: list[str]
    reason: str
    gene: str = ""  # Its amplification or overexpression excludes too, if no result is on record.


class Scope(Strict):
    cancer_types: list[str] = []  # Empty means any.
    only_by_name: bool = False
    treatment_era: str = ""
    exclusions: list[Exclusion] = []
    not_metastatic: str = ""  # Why the model would mislead once the cancer has spread.
    sex: Literal["female", "male"] | None = None  # Of all the patients that it learned from.
    # Of a layer's inputs, for there to be an answer. For alterations it is 0.8 unless given.
    min_measured: dict[Layer, Share] = {}
    key_genes: list[str] = []  # Each must be measured in every layer that is needed.


class OmicsDescription(Description):
    """The part that people write, in the recipe."""

    unsupported_labels: list[str] = []
    scope: Scope = Scope()
    confident_probability: Share = 0.8


class OmicsCard(OmicsDescription, Card):
    """With a survival or regression head, the one label names the outcome."""

    model_files = (GRAPH,)

    kind: Literal["omics"] = "omics"
    inputs: list[Input]
    ranges: dict[str, tuple[FiniteFloat, FiniteFloat]] = {}  # Of clinical numbers in training.
    # Of each alteration in training, in the order of the layer's inputs.
    frequencies: dict[Layer, list[Share]] = {}
    drugs: dict[str, list[int]] = {}  # By name, the set bits of each drug's fingerprint.
    head: Head
    attribution: Attribution

    @field_validator("labels")
    @classmethod
    def _are_distinct(cls, labels: list[str]) -> list[str]:
        if len({label.strip().casefold() for label in labels} - {""}) < len(labels):
            raise ValueError("they must all be different")
        return labels

    @property
    def figures(self) -> Figures:
        """A site may have one cohort alone, and this resampling is nested."""
        return self.validation | self.cross_validation

    @model_validator(mode="after")
    def _labels_fit_head(self) -> Self:
        if not self.labels or (len(self.labels) > 1) != isinstance(self.head, Classes):
            raise ValueError("classes need two or more labels, and other heads one")
        return self
