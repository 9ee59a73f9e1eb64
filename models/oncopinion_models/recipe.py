"""A recipe: all the choices behind one model, in one TOML file."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.sections import Strict, describe_invalid

SHIPPED_RECIPES = Path(__file__).parent / "recipes"

Recipe = TypeVar("Recipe", bound=Strict)


def read_recipe(name_or_path: str) -> dict[str, Any]:
    """With `extends`, a file holds only what differs from a shipped recipe."""
    shipped = SHIPPED_RECIPES / f"{name_or_path}.toml"
    path = shipped if shipped.is_file() else Path(name_or_path)
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError:
        raise ConfigurationError(f"{path} is no file and no shipped recipe ({_names()})") from None
    except ValueError as error:
        raise ConfigurationError(f"{path} is not valid TOML: {error}") from None
    if (base := values.pop("extends", None)) is None:
        return values
    if not (SHIPPED_RECIPES / f"{base}.toml").is_file():
        raise ConfigurationError(f"{path} must extend a shipped recipe ({_names()})")
    return overridden(read_recipe(base), values)


def overridden(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Key by key within each section."""
    return values | {
        name: values.get(name, {}) | change if isinstance(change, dict) else change
        for name, change in changes.items()
    }


def checked(kind: type[Recipe], values: dict[str, Any]) -> Recipe:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise ConfigurationError(f"the recipe is invalid: {describe_invalid(error)}") from None


def _names() -> str:
    return ", ".join(sorted(recipe.stem for recipe in SHIPPED_RECIPES.glob("*.toml")))
