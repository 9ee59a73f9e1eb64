"""A recipe: all the choices behind one model, in one TOML file."""

import tomllib
from pathlib import Path

from pydantic import Field, ValidationError

from oncopinion.bundle.card import Description
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.settings import Strict, describe_invalid

SHIPPED_RECIPES = Path(__file__).parent / "recipes"


class Data(Strict):
    """Paths are within the data folder."""

    cohort: Path
    panels: Path
    external_cohort: Path | None = None
    unsupported_type: str  # The `tumor_type` of tumors that have no label of their own.
    unknown_primary: str  # The `cancer_type` of those among them whose type nobody knows.
    test_one_in: int = Field(ge=2)


class Knowledge(Strict):
    hierarchy: str
    release: str
    min_genes: int = Field(ge=1)
    max_depth: int | None = None
    exclude: list[str] = []


class Inputs(Strict):
    """In how many training patients a thing must be seen to become an input."""

    hotspot_patients: int
    feature_patients: int
    region_patients: int
    factor_patients: int


class Network(Strict):
    members: int = Field(ge=1)
    units: int = Field(ge=1)
    head_units: int = Field(ge=1)


class Training(Strict):
    seed: int
    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    learning_rate: float
    weight_decay: float
    input_dropout: float
    pathway_dropout: float
    head_dropout: float
    shifted_copies: int = Field(ge=1)
    unshifted_share: float
    unsupported_weight: float


class Calibrating(Strict):
    folds: int = Field(ge=2)
    set_level: float = Field(gt=0, lt=1)
    always_plausible: float
    confident_probability: float
    min_genes_tested: int
    unfamiliar_share: float  # Of patients with a supported type, those turned away as unfamiliar.


class Recipe(Strict):
    card: Description
    data: Data
    knowledge: Knowledge
    inputs: Inputs
    network: Network
    training: Training
    calibration: Calibrating


def load_recipe(name_or_path: str) -> Recipe:
    shipped = SHIPPED_RECIPES / f"{name_or_path}.toml"
    path = shipped if shipped.is_file() else Path(name_or_path)
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError:
        names = ", ".join(sorted(recipe.stem for recipe in SHIPPED_RECIPES.glob("*.toml")))
        raise ConfigurationError(f"{path} is no file and no shipped recipe ({names})") from None
    except ValidationError as error:
        raise ConfigurationError(f"{path}: {describe_invalid(error)}") from None
    except ValueError as error:
        raise ConfigurationError(f"{path} is not valid TOML: {error}") from None
