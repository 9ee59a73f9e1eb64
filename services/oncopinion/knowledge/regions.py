"""What a Case says of its own coverage."""

from oncopinion.v1 import case_pb2 as pb


def covers_small_variants(region: pb.StudiedRegion) -> bool:
    return not region.change_types or pb.CHANGE_TYPE_SMALL_VARIANT in region.change_types


def states_coverage(case: pb.Case) -> bool:
    """A fusion panel's gene list, or part of a list, does not say what was sequenced."""
    return any(covers_small_variants(region) and not region.partial for region in case.studied)


def is_genomic(case: pb.Case) -> bool:
    """False for images that come with no genomic test."""
    return bool(case.variants or case.studied or not case.studies)
