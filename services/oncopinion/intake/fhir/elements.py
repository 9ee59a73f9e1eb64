"""FHIR data types, read from plain JSON."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

# What plain JSON raises when an element has the wrong shape.
SHAPE_ERRORS = (AttributeError, TypeError, KeyError, IndexError, ValueError, OverflowError)


def codings(concept: Json | None) -> list[Json]:
    return concept.get("coding") or [] if concept else []


def codes(concept: Json | None) -> list[str]:
    return [str(coding["code"]).strip() for coding in codings(concept) if "code" in coding]


def words(concept: Json | None) -> list[str]:
    """The concept's text and displays."""
    found = [concept.get("text")] if concept else []
    return [str(text) for text in found + [c.get("display") for c in codings(concept)] if text]


def value_terms(element: Json) -> list[str]:
    """All that a coded or string value says: codes first, then words."""
    if concept := element.get("valueCodeableConcept"):
        return codes(concept) + words(concept)
    return [text] if (text := element.get("valueString")) else []


def extensions(element: Json, name: str) -> Iterator[Json]:
    return (e for e in element.get("extension") or () if e.get("url", "").endswith(name))


def components(observation: Json) -> dict[str, list[Json]]:
    by_code: dict[str, list[Json]] = {}
    for component in observation.get("component") or ():
        for coding in component["code"].get("coding") or ():
            by_code.setdefault(coding.get("code"), []).append(component)
    return by_code


def identifier_key(identifier: Json) -> str:
    return f"{identifier.get('system', '')}|{identifier.get('value', '')}"


def as_list(element: Any) -> list[Json]:
    """An element that repeats in one resource type and not in another."""
    return element if isinstance(element, list) else [element] if element else []
