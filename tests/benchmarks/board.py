"""What a board and an EHR wait for."""

import json
import time
import uuid
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
import requests

from oncopinion.knowledge.civic.releases import Releases, read_export
from oncopinion.registry.opinions import OpinionStore
from oncopinion.registry.store import Store
from oncopinion.v1.cases_pb2 import FindSimilarRequest
from oncopinion.v1.registry_pb2 import OpinionRecord
from tests.benchmarks.interfaces import synthetic_reports
from tests.benchmarks.timing import median_seconds
from tests.board.cases import LUNG, record, scan
from tests.board.test_cds_hooks import chart
from tests.conftest import EXAMPLE, SHARED
from tests.governance.site import Site

_CASES = 100_000


def _add_cases(site, opinion):
    """Copies of one opinion, as other patients with random embeddings."""
    draw, digest = np.random.default_rng(0), opinion.assessments[0].model.digest
    item = OpinionRecord(opinion=opinion, caller={"actor": "bench"})
    item.opinion.ClearField("evidence")

    def another():
        item.opinion.id = item.opinion.case.patient.id = str(uuid.uuid4())
        del item.opinion.case.patient.identifiers[:]
        vector = draw.standard_normal(len(opinion.assessments[0].prediction.classes) + 1)
        item.embeddings[digest] = (vector / np.linalg.norm(vector)).astype("<f4").tobytes()
        return OpinionRecord.FromString(item.SerializeToString())

    with closing(Store(site.settings())) as store:
        for _ in range(_CASES // 1000):
            OpinionStore(store).record([another() for _ in range(1000)])


def _large_chart():
    """Synthea's record with a genomic report. All its resources are sent, wanted or not."""
    entries = json.loads((SHARED / "interop/fhir/synthea/breast-triple-negative.json").read_text())[
        "entry"
    ]
    patient = entries[0]["resource"]
    added = json.loads(record(LUNG, patient=patient["id"]))["entry"][1:]
    text = json.dumps({"entry": [*entries, *added]})
    for entry in entries:
        resource = entry["resource"]
        text = text.replace(
            f'"{entry["fullUrl"]}"', f'"{resource["resourceType"]}/{resource["id"]}"'
        )
    body = chart(text)
    others = [
        e
        for e in json.loads(text)["entry"]
        if e["resource"]["resourceType"] not in body["prefetch"]
    ]
    body["prefetch"]["Other"] = {"resourceType": "Bundle", "entry": others}
    return orjson.dumps(body, option=orjson.OPT_INDENT_2)


def time_the_board():
    with TemporaryDirectory() as folder:
        site = Site(Path(folder))
        export = SHARED / "knowledge/civic/clinical_evidence.tsv.gz"
        Releases(site.settings()).add(read_export(export.read_bytes()), None)
        with site.serve() as server, server.client() as client, requests.Session() as ehr:
            ehr.headers["Authorization"] = f"Bearer {(site.home / 'token').read_text()}"
            body, codons = _large_chart(), count(100)

            def view():
                changed = body.replace(b"V157F", b"V%dF" % next(codons))
                assert ehr.post(f"{server.url}/cds-services/oncopinion", changed).json()["cards"]

            yield (
                f"CDS Hooks, {len(body) / 1e6:.1f} MB, a new opinion",
                median_seconds(view, 15),
                0.2,
            )
            for name, documents in (
                ("the example", [EXAMPLE.read_bytes()]),
                ("findings and an image", [record(LUNG), scan()]),
                ("5,000 variants", synthetic_reports(1, 5000, with_panel=True)),
            ):
                opinion = client.ask(*documents)
                yield (
                    f"A report, {name}",
                    median_seconds(partial(client.report, opinion.id), 15),
                    0.1,
                )
            opinion = client.ask(EXAMPLE)
            yield "FHIR, the example", median_seconds(partial(client.fhir, opinion.id), 15), None
            yield (
                "`ask` with evidence, the example",
                median_seconds(partial(client.ask, EXAMPLE), 50),
                None,
            )
            _add_cases(site, opinion)
            similar, start = (
                partial(client.call, FindSimilarRequest(id=client.ask(EXAMPLE).id)),
                time.perf_counter(),
            )
            assert len(similar().cases) == 5
            yield "Similar cases, a replica's first search", time.perf_counter() - start, None
            yield f"Similar cases among {_CASES:,}", median_seconds(similar, 15), 0.05
