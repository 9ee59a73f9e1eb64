"""Tells whether two stored cases are of one patient."""

from oncopinion.knowledge.naming import name_variant
from oncopinion.knowledge.profiles import profiles_of
from oncopinion.platform.subjects import names_of
from oncopinion.v1.case_pb2 import VARIANT_STATUS_PRESENT, Case


def alterations(case: Case) -> set[str]:
    return {name_variant(v) for v in case.variants if v.status == VARIANT_STATUS_PRESENT}


def identities(case: Case, *, surest: bool = False) -> set[str]:
    """A case with no name is known by its content.

    With `surest`, identifiers leave out the id, which an export may give to every patient.
    """
    known = (surest and case.patient.identifiers) or names_of(case.patient)
    if names := {name.rpartition("|")[2] for name in known} - {""}:
        return names
    pixels = [image.pixels for image in case.images]
    profiles = [hash((*profile.values,)) for profile in profiles_of(case).values()]
    return {repr((case.specimen.id, sorted(alterations(case)), pixels, profiles))}
