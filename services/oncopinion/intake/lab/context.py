"""What a table says about its sample and patient, in its columns or above its header."""

from collections.abc import Iterable

from oncopinion.intake import vocabulary
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.table import Table
from oncopinion.knowledge.cancer_types import classify_diagnosis
from oncopinion.platform.errors import MultiplePatientsError
from oncopinion.v1 import case_pb2 as pb

SAMPLE = (
    "tumorsamplebarcode sampleid sample samplename samplebarcode samplenumber tumorsample tumorid "
    "specimenid accession accessionnumber"
)
PATIENT = "patientid mrn subjectid caseid patient subject case"
SPECIMEN = "specimentype specimen material sampletype sampleclass source"
DIAGNOSIS = "diagnosis cancertype cancertypedetailed tumortype oncotreecode icd10"
SEX = "sex gender patientsex"
SEVERAL = "has more than one patient or sample; give it to `oncopinion batch`"
_KIND, _SITE = "specimentype specimen sampletype", "metastaticsite biopsysite specimensite"
CONTEXT = f"{SAMPLE} {PATIENT} {SPECIMEN} {DIAGNOSIS} {SEX} {_SITE}"
_ONE_VALUE = f"{SAMPLE} {PATIENT} patientname dob dateofbirth specimen"


def other_material(texts: Iterable[str]) -> tuple[pb.SpecimenKind.ValueType, str]:
    """The first that names something other than tumor, which any sample may loosely be called."""
    for text in texts:
        if (kind := vocabulary.SPECIMEN.find([text])) and kind != pb.SPECIMEN_KIND_TUMOR:
            return kind, text
    return pb.SPECIMEN_KIND_UNSPECIFIED, ""


def read_context(table: Table) -> Sample:
    sexes = {vocabulary.SEXES.get(value.lower()) for value in table.values(SEX)} - {None}
    if len(sexes) > 1 or any(len(table.values(key)) > 1 for key in _ONE_VALUE.split()):
        raise MultiplePatientsError(f"{table.source.name} {SEVERAL}")
    sample = Sample(table.source, "".join(table.values(SAMPLE)[:1]))
    case = sample.case
    case.patient.id = "".join(table.values(PATIENT)[:1])
    case.patient.sex = next(iter(sexes), None) or pb.SEX_UNSPECIFIED
    # `Source` more often holds a variant's origin, and one germline variant is no normal specimen.
    texts = [text for text in table.values(SPECIMEN) if not vocabulary.ORIGIN.find([text])]
    # A title may mention a matched normal or blood, so only plasma is taken from it.
    titles = (*table.lines_above(), table.sheet)
    texts += [t for t in titles if vocabulary.SPECIMEN.find([t]) == pb.SPECIMEN_KIND_PLASMA]
    case.specimen.kind, case.specimen.description = other_material([*texts, sample.name])
    if not case.specimen.kind:
        case.specimen.description = "; ".join(table.values(_KIND)[:3])
    case.specimen.body_site = "; ".join(table.values(_SITE)[:3])
    for key in DIAGNOSIS.split():
        for text in table.values(key):
            system = "oncotree" if key == "oncotreecode" else ""
            if found := classify_diagnosis(((system, text, text),), ()):
                case.diagnoses.add(
                    display=text,
                    source=pb.DIAGNOSIS_SOURCE_REPORT,
                    category=found.category,
                    cancer_types=found.types,
                )
    if table.values(DIAGNOSIS) and not case.diagnoses:
        case.notes.add(
            kind=pb.NOTE_KIND_LEFT_OUT,
            source=table.source.name,
            message="its diagnosis is not recognized as a cancer",
            unread="diagnosis",
        )
    return sample
