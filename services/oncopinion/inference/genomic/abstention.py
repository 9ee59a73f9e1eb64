"""When a genomic model must not answer, and what to tell the caller."""

import numpy as np

from oncopinion.bundle.genomic.card import GenomicCard
from oncopinion.bundle.steps.coverage import SMALL_VARIANTS
from oncopinion.bundle.steps.encode import Encoded
from oncopinion.knowledge.cancer_types import diagnoses_of_the_test
from oncopinion.knowledge.regions import covers_small_variants
from oncopinion.v1 import case_pb2
from oncopinion.v1 import opinion_pb2 as pb

_SEXES = {case_pb2.SEX_FEMALE: "female", case_pb2.SEX_MALE: "male"}
WRONG_SPECIMENS = {
    case_pb2.SPECIMEN_KIND_PLASMA: "plasma, where variants from blood cells mix with the tumor's",
    case_pb2.SPECIMEN_KIND_BLOOD: "blood",
    case_pb2.SPECIMEN_KIND_BONE_MARROW: "bone marrow",
    case_pb2.SPECIMEN_KIND_NORMAL: "normal tissue",
}


def before_running(
    card: GenomicCard, case: case_pb2.Case, encoded: Encoded
) -> pb.Abstention | None:
    if material := WRONG_SPECIMENS.get(case.specimen.kind):
        return pb.Abstention(
            reason=pb.ABSTENTION_REASON_UNSUPPORTED_SPECIMEN,
            message=f"The specimen is {material}. The model knows solid tumor tissue only; "
            "a report on tumor tissue would lift this.",
        )
    for diagnosis in diagnoses_of_the_test(case):
        if diagnosis.category == case_pb2.DIAGNOSIS_CATEGORY_BLOOD_CANCER:
            return pb.Abstention(
                reason=pb.ABSTENTION_REASON_BLOOD_CANCER,
                message=f"A blood cancer is recorded ({diagnosis.display}), and the model knows "
                "solid tumors only. If the specimen is a separate solid tumor, its site as the "
                "order's reason would lift this.",
            )
    if not encoded.findings.counted:
        unused = len(encoded.findings.unused)
        detail = f"none of the {unused} finding(s) counts" if unused else "none is reported"
        return pb.Abstention(
            reason=pb.ABSTENTION_REASON_NO_SOMATIC_FINDING,
            message=f"There is no somatic finding that the model can use: {detail}. It needs a "
            f"small variant, fusion, amplification or deep deletion in one of its "
            f"{len(card.encode.genes)} genes.",
        )
    tested = np.count_nonzero(encoded.tested[SMALL_VARIANTS])
    sequenced = any(map(covers_small_variants, case.studied)) or any(
        variant.kind == case_pb2.VARIANT_KIND_SMALL_VARIANT for variant in case.variants
    )
    known = encoded.coverage_stated or (case.studied and not sequenced)
    if known and tested < card.abstention.min_genes_tested:
        return pb.Abstention(
            reason=pb.ABSTENTION_REASON_INSUFFICIENT_COVERAGE,
            message=f"Only {tested} of the model's {len(card.encode.genes)} genes were "
            f"sequenced, and it needs {card.abstention.min_genes_tested}. "
            "A broader panel would lift this.",
        )
    return None


def after_running(
    card: GenomicCard, case: case_pb2.Case, top_label: str, unsupported_probability: float
) -> pb.Abstention | None:
    recorded = _SEXES.get(case.patient.sex)
    if recorded and card.sex_specific_labels.get(top_label, recorded) != recorded:
        return pb.Abstention(
            reason=pb.ABSTENTION_REASON_SEX_CONFLICT,
            message=f"The findings point to {top_label}, but the patient is recorded as "
            f"{recorded}. Check that the specimen is this patient's, and that the record gives sex "
            "at birth.",
        )
    if unsupported_probability <= card.abstention.max_unsupported_probability:
        return None
    return pb.Abstention(
        reason=pb.ABSTENTION_REASON_UNFAMILIAR_TUMOR,
        message="The findings look more like tumors of types that the model cannot give than like "
        f"any of its own (estimated chance {unsupported_probability:.0%}). Histology and "
        "immunohistochemistry are the better guide.",
    )
