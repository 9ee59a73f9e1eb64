import hashlib
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from oncopinion.bundle.files import Bundle
from oncopinion.client import Client
from oncopinion.platform import errors
from oncopinion.platform.settings import Settings
from oncopinion.platform.tracking import mlflow_client
from oncopinion.registry.database import Database
from oncopinion.registry.service import RegistryService
from tests import fhir
from tests.conftest import EXAMPLE, run_cli


def query(home, script):
    with closing(sqlite3.connect(home / "registry.db")) as database, database:
        return [database.execute(statement).fetchall() for statement in script.split(";;")][-1]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Records 1 and 2 deploy the models, 3 to 6 are opinions, and 7 is a read."""
    home = tmp_path_factory.mktemp("audited")
    with Client(in_process=True, settings=Settings(home=home)) as client:
        opinions = [client.ask(EXAMPLE) for _ in range(4)]
        assert client.get_opinion(opinions[0].id) == opinions[0]
    return home, opinions


@pytest.fixture
def home(original, tmp_path):
    return Path(shutil.copytree(original[0], tmp_path / "home"))


def test_the_chain_is_as_documented_and_holds_no_clinical_content(original):
    home, opinions = original
    rows = query(home, "SELECT sequence, entry, hash FROM audit_log ORDER BY sequence")

    previous = "0" * 64
    for sequence, entry, stored in rows:
        previous = hashlib.sha256(f"{previous}\n{sequence}\n{entry}".encode()).hexdigest()
        assert stored == previous
        assert not any(word in entry for word in ("synthetic-1", "KRAS", "Lung"))
    assert [(o.audit.sequence, o.audit.hash) for o in opinions] == [(r[0], r[2]) for r in rows[2:6]]
    assert '"opinion.read"' in rows[6][1]
    assert run_cli(home, "audit", "verify").stdout.startswith("The audit log is intact: 7 records")


@pytest.mark.parametrize(
    ("tampering", "fault"),
    [
        (
            "UPDATE audit_log SET entry = replace(entry, 'local', 'other') WHERE sequence = 3",
            "record 3 was",
        ),
        ("DELETE FROM audit_log WHERE sequence = 3", "record 3 is missing"),
        ("DELETE FROM audit_log WHERE sequence >= 5", "record 5 is missing"),
        (
            "UPDATE audit_log SET sequence = -sequence WHERE sequence IN (2, 3);;"
            "UPDATE audit_log SET sequence = 5 + sequence WHERE sequence < 0",
            "record 2 was",
        ),
        ("UPDATE opinions SET content = x'0a0141' WHERE sequence = 4", "opinion of record 4"),
        ("UPDATE opinions SET content = 'text' WHERE sequence = 4", "opinion of record 4"),
        ("DELETE FROM opinions WHERE sequence = 3", "opinion of record 3"),
        ("UPDATE model_versions SET version = '9'", "model version of record 1"),
    ],
)
def test_tampering_is_found_with_its_position(home, tampering, fault):
    query(home, tampering)

    report = RegistryService(Settings(home=home)).verify()

    assert not report.intact
    assert fault in report.fault


def test_a_changed_opinion_fails_the_command_and_is_not_returned(home, original):
    query(home, "UPDATE opinions SET content = x'0a0141' WHERE sequence = 3")

    assert run_cli(home, "audit", "verify").returncode == 1
    assert "INTEGRITY" in run_cli(home, "show", original[1][0].id).stderr


def test_no_answer_leaves_without_its_record(home):
    with Client(in_process=True, settings=Settings(home=home)) as client:
        query(home, "ALTER TABLE opinions RENAME TO away")
        with pytest.raises(errors.UnavailableError, match="database"):
            client.ask(EXAMPLE)
        query(home, "ALTER TABLE away RENAME TO opinions")

        assert client.ask(fhir.bundle()).audit.sequence == 8


def test_commits_are_synced(home):
    with Database(home / "registry.db").writing() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL


def test_commands_that_meet_a_new_home_at_once_share_one_chain(tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: run_cli(tmp_path, "ask", EXAMPLE), range(3)))

    assert [run.returncode for run in runs] == [0, 0, 0]
    assert "intact: 5 records" in run_cli(tmp_path, "audit", "verify").stdout


def test_the_served_bundle_is_a_model_version_in_mlflow(original, shipped, tmp_path):
    home, (opinion, *_) = original
    model = opinion.assessments[0].model
    mlflow = mlflow_client(Settings(home=home))

    version = mlflow.get_model_version(model.name, model.version)

    downloaded = Bundle.read(
        Path(mlflow.download_artifacts(version.run_id, "bundle", str(tmp_path)))
    )
    assert version.tags["digest"] == downloaded.digest == model.digest == shipped.digest


def test_local_state_is_closed_to_other_users(server, client):
    client.ask(EXAMPLE)

    for name in ("token", "audit.key", "registry.db", "registry.db-wal"):
        assert (server.home / name).stat().st_mode & 0o077 == 0, name


def test_a_database_deleted_under_a_running_service_stops_the_answers(home):
    with Client(in_process=True, settings=Settings(home=home)) as client:
        (home / "registry.db").unlink()

        with pytest.raises(errors.UnavailableError, match="removed"):
            client.ask(EXAMPLE)


@pytest.mark.parametrize("damage", [Path.unlink, lambda key: key.write_text("another")])
def test_a_lost_key_is_named_and_never_replaced(home, damage):
    damage(home / "audit.key")

    with pytest.raises(errors.IntegrityError, match=r"audit\.key"):
        RegistryService(Settings(home=home))


def test_an_emptied_log_does_not_pass(home):
    query(home, "DELETE FROM opinions;;DELETE FROM model_versions;;DELETE FROM audit_log")

    assert RegistryService(Settings(home=home)).verify().fault == "it is empty"


def test_a_sites_bundle_is_served_only_while_configured_and_never_swapped_in_passing(
    home, shipped, tmp_path
):
    card = shipped.card.model_copy(update={"name": "trial"}).model_dump_json().encode()
    Bundle(shipped.files | {"card.json": card}).write(tmp_path / "trial")
    plain, with_trial = Settings(home=home), Settings(home=home, bundles=[tmp_path / "trial"])

    def served(settings):
        with Client(in_process=True, settings=settings) as client:
            assert client.verify_audit().intact
            return [loaded.model.name for loaded in client.models()]

    with Client(in_process=True, settings=with_trial):
        assert served(plain) == ["breast-ultrasound", "trial", "tumor-origin"]
    assert served(plain) == ["breast-ultrasound", "tumor-origin"]
    with Client(in_process=True, settings=plain), pytest.raises(errors.ConfigurationError):
        served(with_trial)
