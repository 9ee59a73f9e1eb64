from oncopinion.gateway.fingerprints import key_of_case
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1.opinion_pb2 import Opinion


def key(*kinds, **fields):
    notes = [{"kind": kind, "message": "a reason"} for kind in kinds]
    patient = {"identifiers": ["urn:synthetic|1"]}
    return key_of_case(Opinion(case={"patient": patient, "notes": notes}, **fields)).id


def test_a_new_conflict_or_assumption_is_another_case():
    assert len({key(), key(pb.NOTE_KIND_CONFLICT), key(pb.NOTE_KIND_ASSUMED)}) == 3


def test_a_result_that_was_left_out_or_a_warning_makes_another_case():
    assert len({key(), key(pb.NOTE_KIND_LEFT_OUT), key(warnings=["No model reads it."])}) == 3
