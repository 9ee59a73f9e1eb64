"""The recipe of an omics model."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from oncopinion.bundle.card import Positive
from oncopinion.bundle.omics.card import Layer, OmicsDescription
from oncopinion.platform.sections import Strict
from oncopinion_models.recipe import SHIPPED_RECIPES, checked, read_recipe
from oncopinion_models.validation.plan import Plan

Family = Literal["hierarchy", "dense", "graph", "views", "modules", "image", "autoencoder"]


class Source(Strict):
    """Where a cohort is: a folder of tables or a cBioPortal study, within the data folder."""

    folder: Path
    layers: list[Layer] = Field(min_length=1)
    tables: dict[Layer | Literal["samples"], str] = {}  # Files that are not named as usual.
    flags: list[Layer] = []  # Copy-number layers that are 0 or 1, and not calls from -2 to 2.
    log2: list[Layer] = []  # Layers that are still on a linear scale.
    clinical: dict[str, str] = {}  # The column of each characteristic.
    groups: list[str] = []  # Columns that validation reports subgroups for.
    keep: dict[str, list[str]] = {}  # Only rows with one of these values in each column.
    columns: dict[str, str] = {}  # This cohort's name for a column that the outcome names.
    panels: Path | None = None  # The genes of each value of the column `panel`.
    repeated: bool = False  # A sample may have any number of outcomes, as in a drug screen.

    @model_validator(mode="after")
    def _has_molecular_layers(self) -> Self:
        if "clinical" in self.layers or self.layers == ["drug"]:
            raise ValueError("`layers` needs molecular layers; covariates go under `clinical`")
        return self


class Target(Strict):
    kind: Literal["classes", "survival", "regression"]
    column: str  # The class, the months of follow-up, or the value.
    name: str = ""
    classes: dict[str, list[str]] = {}  # Each label's values in the column. Default: as found.
    shares: dict[str, Positive] = {}  # Of the classes in use, where the cohort has another mix.
    event: str = ""
    events: list[str] = []  # The values of `event` that count, where they are not 1 or DECEASED.
    horizon_months: float = Field(default=60, gt=0)

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if (self.kind == "survival") != bool(self.event):
            raise ValueError("`event` names a column for survival, and for nothing else")
        if self.shares and self.shares.keys() != self.classes.keys():
            raise ValueError("`shares` needs a number for each of `classes`")
        return self


class KnowledgeSource(Strict):
    format: Literal["reactome", "ontology", "gmt", "signaling", "network"]
    release: str = Field(min_length=1)  # Its name and version, for the card.
    path: Path | None = None
    names: Path | None = None  # A table of an ontology's ids and names.
    root: str = ""  # Keep only what lies under this term.
    exclude: list[str] = []
    min_genes: int = Field(default=5, ge=1)
    max_genes: int | None = None  # For the families that read flat gene sets.
    max_depth: int | None = None

    @model_validator(mode="after")
    def _has_a_file(self) -> Self:
        if (self.path is None) != (self.format == "reactome"):
            raise ValueError("every format needs a `path`, but for Reactome, which is built in")
        return self


class Inputs(Strict):
    min_patients: int = Field(default=3, ge=1)  # In how many an alteration must be seen.
    max_per_layer: int | None = Field(default=None, ge=2)  # The most variable are kept.
    genes: Path | None = None  # A file of the genes to read. Default: all.
    shared_with_external: bool = False  # Only what the external cohorts measure too.


class Design(Strict):
    family: Family
    units: int = Field(default=1, ge=1)  # Of each node.
    flat: bool = False  # One level of gene sets, where the knowledge has several.
    read: Literal["all", "roots"] = "all"  # The nodes of a hierarchy that the head reads.
    attention: bool = False
    depth: int = Field(default=1, ge=1)  # Rounds of convolution.
    groups: int = Field(default=4, ge=1)  # Modules, a view's neighbors, components, or strata.
    hidden: int = Field(default=0, ge=0)  # Units in the head.
    branch: int = Field(default=0, ge=0)  # Units for the clinical and drug inputs alone.
    monotone: bool = False  # No molecular input may lower the score.
    rlipp: bool = False

    @model_validator(mode="after")
    def _options_fit_family(self) -> Self:
        if (self.monotone or self.rlipp) and self.family != "hierarchy":
            raise ValueError("`monotone` and `rlipp` are for the family `hierarchy`")
        return self


class Training(Strict):
    seed: int = Field(default=0, ge=0)
    members: int = Field(default=5, ge=1)
    epochs: int = Field(default=40, ge=1)
    batch_size: int = Field(default=128, ge=2)
    learning_rate: float = Field(default=0.01, gt=0)
    penalty: float = Field(default=0.05, ge=0)  # On the weights' distance from where they began.
    # Instead, on the size of each input's weight in its gene, so that most genes fall silent.
    sparsity: float = Field(default=0, ge=0)
    dropout: float = Field(default=0.1, ge=0, lt=1)  # Of molecular inputs.
    missing: float = Field(default=0, ge=0, lt=1)  # How often a layer or a covariate is hidden.


class OmicsRecipe(Strict):
    kind: Literal["omics"]
    card: OmicsDescription
    data: Source
    external: dict[str, Source] = {}
    outcome: Target
    knowledge: KnowledgeSource | None = None
    inputs: Inputs = Inputs()
    network: Design
    training: Training = Training()
    validation: Plan = Plan()

    @model_validator(mode="after")
    def _knowledge_fits_family(self) -> Self:
        family = self.network.family
        if family in ("dense", "views", "modules"):
            return self
        if self.knowledge is None or (self.knowledge.format == "network") != (family == "graph"):
            needed = "an interaction network" if family == "graph" else "gene sets"
            raise ValueError(f"the family `{family}` needs {needed} under [knowledge]")
        return self


def load_recipe(name_or_path: str) -> OmicsRecipe:
    return checked(OmicsRecipe, read_recipe(name_or_path))


def recipe_names() -> list[str]:
    names = sorted(path.stem for path in SHIPPED_RECIPES.glob("*.toml"))
    return [name for name in names if read_recipe(name).get("kind") == "omics"]
