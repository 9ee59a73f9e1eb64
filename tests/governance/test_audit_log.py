"""The log: what it holds, how it is searched, and what tampering shows."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from fhir.resources.R4B.auditevent import AuditEvent

from oncopinion.bundle.genomic.card import GRAPH
from oncopinion.cli.options import span
from oncopinion.client.governance import Auditor
from oncopinion.platform import errors
from oncopinion.platform.auth import PRODUCT
from oncopinion.platform.blobs import digest_of
from oncopinion.registry.audit.log import event
from oncopinion.registry.store import Store
from oncopinion.v1.audit_pb2 import Checkpoint, MakeCheckpointRequest
from oncopinion.v1.models_pb2 import RegisterVersionRequest
from tests import fhir
from tests.conftest import EXAMPLE, run_cli
from tests.governance.site import NAME, SHIPPED_NAMES, STARTED

ROWS = "SELECT sequence, entry, hash, seal FROM audit_log ORDER BY sequence"
A, B, C, D, READ = range(STARTED + 1, STARTED + 6)


@pytest.fixture
def opinions(site):
    """They are records A to D, and READ is a read of the first."""
    with site.client(actor="first") as client:
        given = [client.ask(EXAMPLE) for _ in range(4)]
        assert client.get_opinion(given[0].id.upper()) == given[0]
    return given


def link(previous, sequence, entry):
    return hashlib.sha256(f"{previous}\n{sequence}\n{entry}".encode()).hexdigest()


def checkpoint_of(site):
    return site.call(MakeCheckpointRequest()).checkpoint


def rewrite(site, position, seal):
    """Changes an actor, and makes all hashes from there on fit."""
    rows = site.sql(ROWS)
    previous = rows[position - 2].hash
    for sequence, entry, _, old_seal in rows[position - 1 :]:
        entry = entry.replace("first", "other") if sequence == position else entry
        previous = link(previous, sequence, entry)
        change = (
            "UPDATE audit_log SET entry = :entry, hash = :hash, seal = :seal WHERE sequence = :n"
        )
        site.sql(
            change, entry=entry, hash=previous, seal=seal(sequence, entry) or old_seal, n=sequence
        )


def test_the_chain_and_checkpoints_are_as_documented_and_hold_no_clinical_content(site, opinions):
    rows, signed = site.sql(ROWS), checkpoint_of(site)

    previous = "0" * 64
    for sequence, entry, stored, _ in rows:
        previous = link(previous, sequence, entry)
        assert stored == previous
        assert not any(word in entry for word in ("synthetic-1", "KRAS", "Lung"))
    assert [(o.audit.sequence, o.audit.hash) for o in opinions] == [
        (r[0], r[2]) for r in rows[STARTED:D]
    ]
    text = f"oncopinion checkpoint\n1\n{signed.log}\n{READ}\n{previous}\n{signed.time}"
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signed.public_key))
    key.verify(bytes.fromhex(signed.signature), text.encode())
    assert site.verify(signed).intact


TAMPERINGS = {
    f"UPDATE audit_log SET entry = replace(entry, 'first', 'x') WHERE sequence = {B}": f"{B} was",
    f"DELETE FROM audit_log WHERE sequence = {B}": f"record {B} is missing",
    f"DELETE FROM audit_log WHERE sequence >= {C}": f"record {C} is missing",
    f"UPDATE audit_log SET sequence = -sequence WHERE sequence IN ({B}, {C});"
    f"UPDATE audit_log SET sequence = {B + C} + sequence WHERE sequence < 0": f"{B} was changed or",
    f"UPDATE opinions SET content = 'text' WHERE sequence = {B}": f"opinion of record {B}",
    f"UPDATE opinions SET content = NULL WHERE sequence = {B}": f"opinion of record {B}",
    f"UPDATE opinions SET content = NULL, erasure = {READ} WHERE sequence = {A}": f"of record {A}",
    f"UPDATE opinions SET request = 'planted' WHERE sequence = {C}": f"opinion of record {C}",
    f"DELETE FROM opinions WHERE sequence = {D}": f"opinion of record {D}",
    f"INSERT INTO opinion_pixels VALUES ({B}, 'planted')": f"opinion of record {B}",
    f"DELETE FROM model_steps WHERE sequence = {STARTED}": f"record {STARTED} in `model_steps`",
    "DELETE FROM opinions;DELETE FROM model_steps;DELETE FROM audit_log": "it is empty",
}


def test_tampering_is_found_with_its_position(site, opinions):
    tables = ("audit_log", "model_steps", "opinions", "opinion_pixels")
    site.sql(*(f"CREATE TABLE kept_{table} AS SELECT * FROM {table}" for table in tables))
    for tampering, fault in TAMPERINGS.items():
        site.sql(*tampering.split(";"))

        report = site.verify()

        assert not report.intact
        assert fault in report.fault
        for table in tables:
            site.sql(f"DELETE FROM {table}", f"INSERT INTO {table} SELECT * FROM kept_{table}")
        assert site.verify().intact


def test_a_chain_rewritten_without_the_key_needs_no_checkpoint(site, opinions):
    rewrite(site, B, lambda *_: None)

    assert site.verify().fault == f"record {B} was changed or moved"


def test_checkpoints_expose_a_rewrite_with_the_key_and_a_clean_truncation(site):
    early = checkpoint_of(site)
    with site.client(actor="first") as client:
        assert [client.ask(EXAMPLE).audit.sequence for _ in range(3)] == [A, B, C]
    late = checkpoint_of(site)

    with closing(Store(site.settings())) as store:
        rewrite(site, B, store.log.keys.seal)
    assert site.verify(early).intact
    assert f"rewritten between records {A} and {C}" in site.verify(late, early).fault

    site.sql(*(f"DELETE FROM {table} WHERE sequence > {A}" for table in ("opinions", "audit_log")))
    assert site.verify(early).intact
    assert f"lacks records {B} to {C}" in site.verify(early, late).fault

    late.sequence, late.hash = early.sequence, early.hash
    assert "was changed" in site.verify(late).fault
    assert "another log" in site.verify(Checkpoint(log="another")).fault


def test_a_changed_opinion_is_not_returned_and_a_changed_step_is_not_served(site, opinions):
    site.sql(f"UPDATE opinions SET content = 'text' WHERE sequence = {A}")
    with site.client() as client, pytest.raises(errors.IntegrityError, match=f"record {A}"):
        client.get_opinion(opinions[0].id)

    site.sql("UPDATE audit_log SET entry = replace(entry, 'oncopinion', 'x') WHERE sequence = 5")
    with pytest.raises(errors.IntegrityError, match="record 5"):
        site.client()


def test_one_changed_byte_in_a_bundle_is_found_and_registering_it_again_mends_it(site, shipped):
    site.change_a_byte("bundles", digest_of(shipped.files[GRAPH]))

    assert "tumor-origin version 1 is damaged" in site.verify().fault
    with Auditor(in_process=True, settings=site.settings()) as client:
        client.call(RegisterVersionRequest(files=shipped.files))
    assert site.verify().intact


def test_reads_refusals_and_searches_are_found_by_patient_actor_model_and_time(site, opinions):
    middle = datetime.now(UTC)
    other = fhir.patient("other") | {"identifier": [{"system": "urn:mrn", "value": "A-17"}]}
    with site.client(actor="100%_second") as client:
        client.inspect(other)
        for failing in (lambda: client.ask(b"{"), lambda: client.ask(patient="A-17")):
            with suppress(errors.OncopinionError):
                failing()

    def found(**conditions):
        records = site.records(**conditions)
        return [record.receipt.sequence for record in records if record.action != "audit.search"]

    assert (
        found(patient="synthetic-1") == found(patient=" Patient/SYNTHETIC-1") == [A, B, C, D, READ]
    )
    assert (found(patient="a-17"), found(patient="urn:mrn|A-17")) == (
        [READ + 1, READ + 3],
        [READ + 1],
    )
    assert (
        found(actor="local:100%_second") == found(start_time=middle) == [*range(READ + 1, READ + 5)]
    )
    assert found(actor="local:100%") == found(actor="local:FIRST") == found(model=f"{NAME}:2") == []
    assert found(model=f"{NAME}:1", action="opinion", end_time=middle) == [A, B, C, D, READ]
    steps = found(model=opinions[0].assessments[0].model.digest, action="model")
    assert steps == [len(SHIPPED_NAMES), STARTED - 1, STARTED]
    assert found(opinion=opinions[0].id.replace("-", "")) == [A, READ]
    assert found(actor="first", model=opinions[0].assessments[0].model.digest[:19]) == [
        *range(A, READ + 1)
    ]
    assert [r.reason for r in site.records(action="call")] == [
        "MALFORMED_DOCUMENT",
        "CONFIGURATION",
    ]
    assert site.records(patient="synthetic-1", action="audit")[0].actor == "local:auditor"
    with pytest.raises(errors.InputError, match=r"opinion\.read"):
        site.records(action="reed")
    with pytest.raises(errors.NotFoundError, match=NAME):
        site.records(model="tumour-origin")


@pytest.mark.parametrize(
    ("typed", "start", "seconds"),
    [
        ("2027/1/4", "2027-01-04", 86_400),
        ("20270104", "2027-01-04", 86_400),
        ("2027-01-04 9:30", "2027-01-04T09:30", 60),
        ("2027.01.04t15:16:13", "2027-01-04T15:16:13", 1),
        ("2027-01-04 15:16:13 UTC", "2027-01-04T15:16:13Z", 1),
        ("2027-01-04T15:16+02:00", "2027-01-04T13:16Z", 60),
    ],
)
def test_a_time_covers_what_was_typed(typed, start, seconds):
    found = span(typed, None, None)

    assert found["start_time"] == datetime.fromisoformat(start).astimezone()
    assert (found["end_time"] - found["start_time"]).total_seconds() == seconds


def test_a_long_search_is_paged_and_exports_as_valid_audit_events(site, opinions):
    with closing(Store(site.settings())) as store:
        store.audit(*[event("call.refuse", PRODUCT, method="Ask", reason="TOO_LARGE")] * 2100)

    records = site.records(as_fhir=True)

    assert [r.receipt.sequence for r in records[:2111]] == list(range(1, 2112))
    events = {r.action: AuditEvent.model_validate_json(r.fhir) for r in records[: READ + 1]}
    read = events["opinion.read"]
    assert (read.action, read.outcome, events["call.refuse"].outcome) == ("R", "0", "4")
    assert read.agent[0].who.identifier.value == "local:first"
    assert opinions[0].id in [entity.what.identifier.value for entity in read.entity]


def test_the_commands_keep_and_check_checkpoints(local_site, tmp_path):
    kept = tmp_path / "checkpoints"
    line = local_site.cli("audit", "checkpoint").stdout
    kept.write_text(
        f"\ufeff2027-01-01 INFO checkpoint {line}\r\n\r\n{json.dumps(json.loads(line), indent=1)}"
        f"\n{json.dumps({'level': 'INFO', 'message': f'checkpoint {line.strip()}'})}"
    )

    assert "all 3 checkpoint(s)" in local_site.cli("audit", "verify", "--checkpoint", kept).stdout
    local_site.sql(
        *(f"DELETE FROM {name} WHERE sequence = {STARTED}" for name in ("model_steps", "audit_log"))
    )
    broken = local_site.cli("audit", "verify", "--checkpoint", kept)
    assert (broken.returncode, "truncated" in broken.stderr) == (1, True)
    kept.write_text(line + line[:150])
    assert local_site.cli("audit", "verify", "--checkpoint", kept).returncode == 2


def test_commands_that_meet_a_new_site_at_once_share_one_chain(new_site):
    site = new_site()
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: site.cli("ask", EXAMPLE), range(3)))

    assert [run.returncode for run in runs] == [0, 0, 0]
    assert all(not run.stderr or run.stderr.endswith("it is slow\n") for run in runs)  # MLflow.
    assert site.verify().head.sequence == C


def test_local_state_is_closed_to_other_users_even_in_an_open_folder(tmp_path):
    home, panel = tmp_path / "home", tmp_path / "panel.txt"
    home.mkdir(mode=0o755)
    panel.write_text("stable_id: small\ngene_list: TP53\tKRAS\n")
    for command in (["ask", EXAMPLE], ["knowledge", "panels", panel]):
        run_cli(home, *command).check_returncode()

    assert [path.name for path in home.iterdir() if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("damage", [Path.unlink, lambda key: key.write_text("another")])
def test_a_lost_key_is_named_and_never_replaced(local_site, damage):
    damage(local_site.home / "audit.key")

    with pytest.raises(errors.IntegrityError, match=r"audit\.key"):
        local_site.client()
