"""Genes in CodeableConcepts. Codes are trusted over displays, which are often wrong."""

from functools import lru_cache

from oncopinion.intake.fhir.elements import Json
from oncopinion.knowledge.genes import gene_names, split_gene_names


def read_genes(element: Json) -> tuple[list[str], list[str]]:
    """The approved symbols in an element's value, and the names that HGNC does not resolve."""
    concept = element.get("valueCodeableConcept") or {"text": element.get("valueString")}
    found, displays = [], []
    for coding in concept.get("coding") or ():
        if gene := _by_code(coding.get("system"), coding.get("code")):
            found.append(gene)
        elif "::" in (code := str(coding.get("code"))):
            displays.append(code)
        else:
            displays.append(coding.get("display") or str(coding.get("code", "")))
    if found and not displays:
        return found, displays
    if not found and concept.get("text"):
        displays.append(concept["text"])
    names = [name for display in displays for name in split_gene_names(display)]
    found += filter(None, map(gene_names().by_name, names))
    return found, [] if found else names


@lru_cache(maxsize=65536)
def _by_code(system: str | None, code: str | int | None) -> str | None:
    names, system, code = gene_names(), (system or "").lower(), str(code or "")
    if not code.isdigit():
        return names.by_name(code)
    if "genenames" in system or system.endswith("6.281"):
        return names.by_hgnc_id(code)
    return names.by_ncbi_id(code) if "ncbi" in system and "gene" in system else None
