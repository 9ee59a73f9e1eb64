import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncopinion.bundle.steps.encode import Encoder
from oncopinion.bundle.steps.features import extract_features
from oncopinion.v1 import case_pb2 as pb
from tests import fhir
from tests.fhir import COLORECTAL, GAIN, LOSS, copy_number, read, variant


@pytest.fixture(scope="module")
def encoder(shipped):
    return Encoder(shipped.card.encode)


def features(encoder, *resources):
    return encoder.stack([encoder.encode(read(*resources))])["features"]


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (variant("BRCA2", "S1982fs", origin=fhir.GERMLINE), "germline"),
        (variant("ATM", "D1853N", (fhir.SIGNIFICANCE, fhir.BENIGN)), "benign"),
        (variant("ATM", "L65="), "does not change the protein"),
        (variant("RYR1", "R1655L"), "not one of the model's genes"),
        (copy_number("MYC", GAIN, 4), "low level"),
        (copy_number("PTEN", LOSS, 1), "low level"),
        (copy_number("CDKN2A", LOSS), "level not stated"),
    ],
)
def test_what_does_not_count_changes_no_input_and_is_listed(encoder, extra, reason):
    ((position, given_reason),) = encoder.encode(read(*COLORECTAL, extra)).findings.unused

    assert (position, reason in given_reason) == (len(COLORECTAL), True)
    assert np.array_equal(features(encoder, *COLORECTAL, extra), features(encoder, *COLORECTAL))


def test_features_of_a_small_report_by_hand():
    case = read(variant("BRAF", "V600E", (fhir.CODING, "c.1799T>A")), copy_number("MYC", GAIN, 9))

    found = extract_features(case.variants, pb.SEX_MALE, {"BRAF 600"})

    assert {name: value for name, value in found.items() if "alterations/" not in name} == {
        **dict.fromkeys(["BRAF/altered", "BRAF/missense", "BRAF/hotspot"], 1),
        **dict.fromkeys(["BRAF/codon 600", "BRAF/V600E", "sex/male"], 1),
        "BRAF/missense from codon 600": 0.7,
        "BRAF/allele fraction": 2 * 0.28,
        "MYC/amplification": pytest.approx((1 + 1 / 8) ** -0.5),
        "substitution spectrum/T>A": pytest.approx(2**-0.5),
    }


def test_either_strand_gives_the_same_spectrum(encoder):
    def on_strand(reference, alternate):
        return variant("KRAS", "G12C", ("69547-8", reference), ("69551-0", alternate))

    assert np.array_equal(
        features(encoder, on_strand("G", "T")), features(encoder, on_strand("C", "A"))
    )
    assert not np.array_equal(
        features(encoder, on_strand("G", "T")), features(encoder, on_strand("G", "A"))
    )


FINDINGS = [*COLORECTAL, copy_number("MYC", GAIN, 9), variant("EML4", None, (fhir.GENE, "ALK"))]


@given(st.permutations(FINDINGS))
def test_the_order_of_findings_changes_nothing(encoder, shuffled):
    np.testing.assert_allclose(
        features(encoder, *shuffled), features(encoder, *FINDINGS), atol=1e-6
    )


BOTH_KINDS = (fhir.CHANGE_TYPE, "SNV"), (fhir.CHANGE_TYPE, "copy number variation")


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ([], [0, 0, 0]),
        ([variant("BRAF", valueCodeableConcept=fhir.ABSENT)], [0, 0, 0]),
        ([fhir.region(["KRAS", "BRAF", "RYR1"])], [2, 0, 0]),
        ([fhir.region(["KRAS", "BRAF"], *BOTH_KINDS)], [2, 2, 0]),
        ([fhir.region(["KRAS", "BRAF"], *BOTH_KINDS, ("uncallable-regions", "BRAF"))], [1, 1, 0]),
        ([fhir.region(["KRAS", "BRAF"], *BOTH_KINDS), copy_number("KRAS", GAIN)], [2, 0, 0]),
        (
            [fhir.region(["KRAS", "BRAF"]), variant("BRAF", valueCodeableConcept=fhir.NO_CALL)],
            [1, 0, 0],
        ),
    ],
)
def test_a_gene_is_normal_only_where_it_is_known_to_be_tested(encoder, resources, expected):
    assert encoder.encode(read(*resources)).tested.sum(axis=1).tolist() == expected
