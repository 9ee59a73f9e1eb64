"""HL7's and others' example files, against the model-labelled answers that lie beside them."""

import json

import pytest

from oncopinion.v1 import case_pb2 as pb
from tests.conftest import SHARED
from tests.fhir import read_documents

pytestmark = pytest.mark.shared


@pytest.mark.parametrize("folder", ["mcode", "mcode-stu1", "genomics-reporting", "mii", "synthea"])
def test_variants_and_genes_studied(folder):
    folder = SHARED / "interop" / "fhir" / folder
    answers = json.loads((folder / "expected.json").read_text())["files"]
    assert answers

    for name, answer in answers.items():
        if not name.endswith(".json"):
            continue
        case = read_documents((folder / name).read_bytes())
        found = [
            (
                v.gene,
                pb.VariantKind.Name(v.kind).removeprefix("VARIANT_KIND_").lower(),
                pb.VariantStatus.Name(v.status).removeprefix("VARIANT_STATUS_").lower(),
                pb.VariantOrigin.Name(v.origin).removeprefix("VARIANT_ORIGIN_").lower(),
                v.partner,
                v.vaf if v.kind == pb.VARIANT_KIND_SMALL_VARIANT else 0,
            )
            for v in case.variants
        ]
        expected = [
            (
                v["gene"] or "",
                v["kind"],
                v["status"],
                v["origin"].replace(" ", "_"),
                v.get("partner") or "",
                v.get("vaf", 0),
            )
            for v in answer.get("variants", [])
        ]
        assert sorted(found) == sorted(expected), name
        studied = [gene for region in case.studied for gene in region.genes]
        assert studied == answer.get("genes_studied", []), name
