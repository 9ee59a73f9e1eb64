"""Small synthetic FHIR documents, written independently of the product's own writer."""

import orjson

from oncopinion.intake.assays import Assays
from oncopinion.intake.linking import Linking
from oncopinion.intake.reader import read_case
from oncopinion.v1.case_pb2 import Assay

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
ICD_10 = "http://hl7.org/fhir/sid/icd-10-cm"
ICD_O = "http://terminology.hl7.org/CodeSystem/icd-o-3"
ONCOTREE = "http://data.mskcc.org/ontologies/oncotree"
SO = "http://sequenceontology.org"
HGNC = "http://www.genenames.org"
SPECIMEN_TYPES = "http://terminology.hl7.org/CodeSystem/v2-0487"
SUBJECT = {"reference": "Patient/p1"}

GENE, PROTEIN, CODING, GENOMIC = "48018-6", "48005-3", "48004-6", "81290-9"
CHANGE_TYPE, COPIES, NAME, VAF, ZYGOSITY = "48019-4", "82155-3", "81252-9", "81258-6", "53034-5"
ORIGIN, SIGNIFICANCE = "48002-0", "53037-8"


def coded(system, code, display=None):
    return {
        "coding": [{"system": system, "code": code} | ({"display": display} if display else {})]
    }


SOMATIC, GERMLINE = coded(LOINC, "LA6684-0"), coded(LOINC, "LA6683-2")
GAIN, LOSS = coded(SO, "SO:0001742"), coded(SO, "SO:0001743")
ABSENT, NO_CALL = coded(LOINC, "LA9634-2"), coded(LOINC, "LA18198-4")
BENIGN = coded(LOINC, "LA6675-8")


def component(code, value):
    if isinstance(value, str):
        value = {"text": value}
    elif isinstance(value, int | float):
        value = {"value": value}
    kind = "Quantity" if "value" in value else "Range" if "low" in value else "CodeableConcept"
    return {"code": coded(LOINC, code), f"value{kind}": value}


def resource(kind, **elements):
    return {"resourceType": kind, "subject": SUBJECT, **elements}


def observation(code, components, **elements):
    return resource(
        "Observation",
        **{"status": "final", "code": coded(LOINC, code)}
        | {"component": [component(*pair) for pair in components]}
        | elements,
    )


def variant(gene, protein=None, *more, origin=SOMATIC, **elements):
    given = [(GENE, gene), (PROTEIN, protein), (ORIGIN, origin), *more]
    present = {"valueCodeableConcept": coded(LOINC, "LA9633-4")}
    return observation(
        "69548-6", [pair for pair in given if pair[1] is not None], **present | elements
    )


def copy_number(gene, direction, copies=None, *more, **elements):
    return variant(gene, None, (CHANGE_TYPE, direction), (COPIES, copies), *more, **elements)


def region(genes, *more, **elements):
    return observation("53041-0", [*((GENE, gene) for gene in genes), *more], **elements)


def patient(name="p1", /, **elements):
    return {"resourceType": "Patient", "id": name, **elements}


def specimen(name, code, collected=None, **elements):
    collection = {"collection": {"collectedDateTime": collected}} if collected else {}
    kind = coded(SPECIMEN_TYPES, code) if isinstance(code, str) else code
    return resource("Specimen", id=name, type=kind, **collection | elements)


def to(target):
    return {"reference": target}


def report(results, specimens=(), **elements):
    return resource(
        "DiagnosticReport",
        **{
            "status": "final",
            "code": coded(LOINC, "51969-4"),
            "result": [to(f"Observation/{name}") for name in results],
            "specimen": [to(f"Specimen/{name}") for name in specimens],
        }
        | elements,
    )


def condition(code, **elements):
    return resource("Condition", code=code, **elements)


def bundle(*resources, **about_patient):
    if not any(entry["resourceType"] == "Patient" for entry in resources):
        resources = (patient(**about_patient), *resources)
    entries = [{"resource": entry} for entry in resources]
    return {"resourceType": "Bundle", "type": "collection", "entry": entries}


def read_documents(*documents, assay=None, assays=None, patient="", systems=None):
    contents = [d if isinstance(d, bytes) else orjson.dumps(d) for d in documents]
    linking = Linking(patient, systems or {})
    return read_case(contents, assay or Assay(), Assays(assays or {}), linking=linking).case


def read(*resources, **options):
    return read_documents(bundle(*resources), **options)


COLORECTAL = (
    variant("APC", "p.Arg1450Ter"),
    variant("APC", "p.Arg876Ter"),
    variant("KRAS", "p.Gly13Asp"),
    variant("TP53", "p.Arg175His"),
)
