"""Backup, restore and migrations."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from google.protobuf.json_format import Parse

from oncopinion.platform import errors
from oncopinion.platform.auth import PRODUCT
from oncopinion.platform.blobs import BlobStore
from oncopinion.registry.audit.verification import verify_log
from oncopinion.registry.backup import back_up, restore
from oncopinion.registry.opinions import OpinionStore
from oncopinion.registry.retention import erase_named, sweep_pixels
from oncopinion.registry.storage.tables import schema
from oncopinion.registry.store import Store
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.audit_pb2 import Checkpoint
from oncopinion.v1.registry_pb2 import Caller, ReadOpinionRequest
from tests.conftest import EXAMPLE
from tests.governance.site import SCAN, STARTED, Site, version

FROZEN = Path(__file__).with_name("formats")


def backed_up(site, folder):
    with closing(Store(site.settings())) as store:
        back_up(store, folder, PRODUCT)
    return folder


def test_a_restore_brings_all_back_and_says_what_it_lost(site, new_site, tmp_path):
    with site.client() as client:
        kept = [client.ask(EXAMPLE, request_id="r"), client.ask(SCAN)]
        assert site.cli("backup", tmp_path / "backup").returncode == 0
        client.ask(EXAMPLE)
    (tmp_path / "signed").write_text(site.cli("audit", "checkpoint").stdout)
    restored = new_site()

    run = restored.cli("restore", tmp_path / "backup", "--checkpoint", tmp_path / "signed")

    lost = f"record {STARTED + 4}"
    assert f"Lost: the former {lost}, and any after that" in run.stdout
    assert "repeat it before you serve" in run.stderr
    with restored.client() as client:
        assert [client.ask(EXAMPLE, request_id="r"), client.get_opinion(kept[1].id)] == kept
        assert not client.replay(kept[1].id)[0].differences
    assert [(r.action, r.count) for r in restored.records(action="backup")] == [
        ("backup.create", 0),
        ("backup.restore", 1),
    ]
    assert restored.verify().intact
    signed = Parse((tmp_path / "signed").read_text(), Checkpoint())
    assert f"which is {lost}, lost the former {lost}" in restored.verify(signed).fault
    assert restored.call(pb.CheckMlflowRequest()).flags == []
    assert "overwrites nothing" in restored.cli("restore", tmp_path / "backup").stderr


def test_what_was_recalled_or_erased_since_does_not_come_back(site, new_site, tmp_path):
    with site.client() as client:
        erased = client.ask(SCAN)
        folder = backed_up(site, tmp_path / "backup")
        lost = client.ask(EXAMPLE)
    with closing(Store(site.settings())) as store:
        erase_named(store, [erased.id], PRODUCT, "")
    site.call(pb.RecallVersionRequest(model=version(1), reason="unsound"))
    restored = new_site()

    previous = site.stated.get("database_url", str(site.home))
    _, losses = restore(restored.settings(), folder, PRODUCT, previous=previous)

    assert "1 model.recall, 1 opinion.erase, 1 opinion.give" in losses.summary
    assert losses.entries[0]["opinion"] == lost.id
    with restored.client() as client:
        with pytest.raises(errors.NotFoundError, match="erased"):
            client.get_opinion(erased.id)
        with pytest.raises(errors.NoModelError):
            client.ask(EXAMPLE)
    assert list(BlobStore(restored.settings(), "pixels").digests()) == []
    assert restored.verify().intact


def test_a_former_database_is_read_past_its_damage_and_never_ignored(local_site, tmp_path):
    with local_site.client() as client:
        folder, opinion = backed_up(local_site, tmp_path / "backup"), client.ask(EXAMPLE)
    local_site.call(pb.RecallVersionRequest(model=version(1), reason="unsound"))
    local_site.sql("UPDATE audit_log SET entry = '' WHERE sequence = :n", n=opinion.audit.sequence)
    (other := Site(tmp_path / "other")).cli("migrate")
    (garbage := tmp_path / "garbage").write_bytes(b"x" * 5000)

    for wrong in (folder, other.home, garbage, tmp_path / "absent"):
        with pytest.raises(errors.InputError):
            restore(Site(tmp_path / "new").settings(), folder, PRODUCT, previous=str(wrong))
    _, losses = restore(
        Site(tmp_path / "new").settings(), folder, PRODUCT, previous=str(local_site.home)
    )

    assert ([entry["action"] for entry in losses.repeated], losses.all_read) == (
        ["model.recall"],
        False,
    )
    broken = local_site.cli("backup", tmp_path / "broken")
    damaged = f"record {opinion.audit.sequence}"
    assert (broken.returncode, f"{damaged} was changed" in broken.stderr) == (1, True)
    assert (
        damaged
        in restore(Site(tmp_path / "last").settings(), tmp_path / "broken", PRODUCT)[0].fault
    )


def test_a_restored_copy_deletes_no_image_of_the_site_that_still_runs(
    local_site, tmp_path, monkeypatch
):
    folder, drill = backed_up(local_site, tmp_path / "backup"), Site(tmp_path / "drill")
    with local_site.client() as client:
        client.ask(SCAN)
    drill.home.mkdir()
    (drill.home / "blobs").symlink_to(local_site.home / "blobs")
    monkeypatch.setattr("oncopinion.registry.retention._GRACE", timedelta(0))

    assert "no image is deleted until" in drill.cli("restore", folder).stderr

    with closing(Store(drill.settings())) as store:
        assert (sweep_pixels(store), len([*store.pixels.digests()])) == (0, 1)


def test_a_backup_moves_a_site_to_the_other_storage(local_site, new_site, storage, tmp_path):
    with local_site.client() as client:
        opinion = client.ask(SCAN)
    moved = new_site()
    if storage != "sqlite":
        (tmp_path / "key").write_bytes((local_site.home / "audit.key").read_bytes())
        moved.cli("migrate").check_returncode()

    restore(moved.settings(), backed_up(local_site, tmp_path / "backup"), PRODUCT)

    with moved.client() as client:
        assert client.get_opinion(opinion.id) == opinion


@pytest.mark.parametrize(
    "damage",
    [
        f"DELETE FROM audit_log WHERE sequence = {STARTED + 1}",
        "UPDATE audit_log SET entry = '' WHERE sequence = 2",
    ],
)
def test_a_damaged_backup_restores_nothing(local_site, tmp_path, damage):
    Site(folder := backed_up(local_site, tmp_path / "backup")).sql(damage)
    target = Site(tmp_path / "new")

    with pytest.raises(errors.IntegrityError, match="does not verify"):
        restore(target.settings(), folder, PRODUCT)

    assert not target.home.exists()
    with pytest.raises(errors.InputError, match="not empty"):
        backed_up(local_site, folder)


def test_the_migrations_make_the_tables_that_the_code_uses(new_site):
    site = new_site()
    assert "revision 1" in site.cli("migrate").stdout

    with closing(Store(site.settings())) as store, store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema) == []
    site.sql("UPDATE alembic_version SET version_num = '99'")
    with pytest.raises(errors.ConfigurationError, match="later release"):
        Store(site.settings())


def test_records_in_the_first_format_still_open(tmp_path):
    with closing(sqlite3.connect(tmp_path / "registry.db")) as database:
        database.executescript((FROZEN / "revision-1.sql").read_text())
    (tmp_path / "audit.key").write_text("The key of a synthetic log, which guards nothing.")
    signed = Parse((FROZEN / "checkpoint-1.json").read_text(), Checkpoint())

    with closing(Store(Site(tmp_path).settings())) as store:
        with store.database.reading() as connection:
            assert verify_log(connection, store.log, [signed]).intact
        ((name,),) = Site(tmp_path).sql("SELECT id FROM opinions WHERE erasure IS NULL")
        opinion = OpinionStore(store).read(ReadOpinionRequest(id=name), Caller(actor="test"))

    assert opinion.case.variants[0].gene == "KRAS"
    assert opinion.assessments[0].prediction.classes[0].label == "Pancreatic Cancer"
    assert opinion.assessments[0].recall.reason == "A synthetic recall"
