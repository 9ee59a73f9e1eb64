"""FHIR JSON, NDJSON and XML, each as plain JSON."""

import re
from typing import Any

import orjson
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from oncopinion.intake.fhir.elements import Json
from oncopinion.intake.formats import Source
from oncopinion.platform.errors import (
    MalformedDocumentError,
    TooLargeError,
    UnsupportedDocumentError,
)

MAX_DEPTH = 1024  # orjson's own.
_NDJSON = re.compile(rb"\s*+\{[^\n]*\}[ \r]*+\n\s*+\{")
_FHIR = "{http://hl7.org/fhir}"
# XML does not show that an element may repeat. These are the ones that intake reads.
_LISTS = {
    *("analysis", "assessment", "basedOn", "coding", "component", "conclusionCode", "contained"),
    *("derivedFrom", "entry", "extension", "focus", "given", "hasMember", "interpretation"),
    *("link", "modifierExtension", "parameter", "parent", "part", "profile", "reasonCode"),
    *("reasonReference", "result", "stage", "category"),
}


def parse(source: Source) -> list[Json]:
    """One resource, or NDJSON's many."""
    roots = [_from_xml(source)] if source.format == "xml" else _from_json(source)
    if not isinstance(roots[0], dict) or not isinstance(roots[0].get("resourceType"), str):
        raise UnsupportedDocumentError(f"{source.name} is not FHIR: it has no resourceType")
    return roots


def is_ndjson(source: Source) -> bool:
    return bool(_NDJSON.match(source.content))


def _from_json(source: Source) -> list[Json]:
    line = 0
    try:
        if not is_ndjson(source):
            return [orjson.loads(source.content)]
        roots: list[Json] = []
        for line, text in enumerate(source.content.splitlines()):  # noqa: B007
            roots += [orjson.loads(text)] if text.strip() else ()
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg:
            raise _too_deep(source) from None
        raise MalformedDocumentError(
            f"{source.name} is not valid UTF-8 JSON: {error.msg} at line {line + error.lineno}, "
            f"column {error.colno}"
        ) from None
    return roots


def _from_xml(source: Source) -> Json:
    parser = DefusedXMLParser(target=_JsonBuilder(source), forbid_dtd=True)
    try:
        parser.feed(source.content)
        root: Any = parser.close()
    except DefusedXmlException:
        raise MalformedDocumentError(f"{source.name} has a DTD, which FHIR forbids") from None
    except ParseError as error:
        line, column = error.position
        raise MalformedDocumentError(
            f"{source.name} is not valid XML at line {line}, column {column + 1}"
        ) from None
    except (LookupError, ValueError):
        raise MalformedDocumentError(f"{source.name} is not in UTF-8; save it as such") from None
    return dict(root)


def _too_deep(source: Source) -> TooLargeError:
    return TooLargeError(f"{source.name} is nested over {MAX_DEPTH} deep")


class _JsonBuilder:
    """Numbers stay text, which every reader of a number accepts."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._open: list[Json] = [{}]

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) > MAX_DEPTH:
            raise _too_deep(self._source)
        parent, name = self._open[-1], tag.removeprefix(_FHIR)
        element: Json = {}
        if name == tag:
            pass  # The narrative's XHTML.
        elif name[0].isupper():
            element = parent
            element["resourceType"] = name
        elif (value := attributes.get("value")) is not None:
            _add(parent, name, value == "true" if name.endswith("Boolean") else value)
        else:
            element.update(attributes)
            _add(parent, name, element)
        self._open.append(element)

    def end(self, tag: str) -> None:
        element, name = self._open.pop(), tag.removeprefix(_FHIR)
        # A primitive with no value has only extensions, and counts as missing.
        if element.keys() <= {"extension", "id"} and self._open[-1].get(name) is element:
            self._open[-1][f"_{name}"] = self._open[-1].pop(name)

    def close(self) -> Json:
        return self._open[0]


def _add(parent: Json, name: str, value: object) -> None:
    if name not in parent:
        parent[name] = [value] if name in _LISTS else value
    elif isinstance(parent[name], list):
        parent[name].append(value)
    else:
        parent[name] = [parent[name], value]
