"""Which models run when a request names none."""

from collections.abc import Collection

from oncopinion.inference.genomic.model import GenomicModel
from oncopinion.inference.lesions.model import LesionModel
from oncopinion.inference.omics.model import OmicsModel
from oncopinion.inference.served import ServedModel
from oncopinion.knowledge.regions import is_genomic
from oncopinion.platform.errors import NoModelError
from oncopinion.v1.case_pb2 import Case


def readers(champions: Collection[ServedModel], case: Case) -> tuple[list[ServedModel], list[str]]:
    """The models, with those of one disease last, and warnings for the opinion."""
    reading = [model for model in champions if model.reads(case)]
    omics: list[ServedModel] = [model for model in reading if isinstance(model, OmicsModel)]
    # A profile that has its own reader is not an empty sequencing report.
    sequenced = bool(case.variants or case.studied) if omics else is_genomic(case)
    general = [m for m in reading if m not in omics and (sequenced or type(m) is not GenomicModel)]
    unread = [
        name
        for name, sent, kind in (
            ("genomic findings", sequenced and not omics, GenomicModel),
            ("images", case.studies, LesionModel),
        )
        if sent and not any(isinstance(model, kind) for model in general)
    ]
    if not (general or omics):
        raise NoModelError(
            f"no model in service reads {' or '.join(unread)}; see `oncopinion model list`"
        )
    warnings = [f"No model in service reads the {name}." for name in unread]
    waiting = [
        model.version.name
        for model in champions
        if isinstance(model, OmicsModel) and model not in omics and model.could_read(case)
    ]
    if waiting and not (case.variants or any(d.cancer_types for d in case.diagnoses)):
        warnings.append(
            f"No diagnosis names the organ, so {', '.join(waiting)} did not run. Record one, "
            "or name the model."
        )
    return general + omics, warnings
