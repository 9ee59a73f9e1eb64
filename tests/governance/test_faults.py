"""Under load: kills, promotions, and storage that fails."""

import os
import random
import signal
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from oncopinion.bundle.files import CARD
from oncopinion.platform import errors
from oncopinion.platform.blobs import digest_of
from oncopinion.registry.storage.database import Postgres, open_database
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.gateway_pb2 import ListModelsRequest
from oncopinion.v1.opinion_pb2 import ModelVersion
from tests import servers
from tests.benchmarks.interfaces import synthetic_reports
from tests.conftest import EXAMPLE
from tests.governance.cluster import Cluster, Load
from tests.governance.site import NAME, mislabeled, version
from tests.servers import eventually


def served_by(client):
    return {loaded.model.name: loaded.model.version for loaded in client.models()}.get(NAME)


def assert_each_is_logged_once(site, answers):
    given = site.records(action="opinion.give")
    receipts = {opinion.id: opinion.audit for opinion in answers}
    assert len(given) == len(receipts) == len(answers)
    assert {record.opinion: record.receipt for record in given} == receipts
    assert site.verify().intact


@pytest.mark.parametrize("kills", [5, pytest.param(100, marks=pytest.mark.external)])
def test_kills_lose_no_answered_opinion_and_log_none_twice(site, storage, kills):
    draw, lanes = random.Random(kills), 1 if storage == "sqlite" else 2
    with Cluster(site, lanes) as cluster, Load(cluster.clients, retries=True) as load:
        for _ in range(kills):
            load.wait_for_more(lane := draw.randrange(lanes))
            time.sleep(draw.uniform(0, 0.05))
            victim = cluster.lanes[lane]["registry" if draw.random() < 0.85 else "gateway"]
            victim.kill()
            victim.start()

    assert {type(error) for error in load.failures} == {errors.UnavailableError}
    assert_each_is_logged_once(site, load.answers.values())


def test_twenty_promotions_and_rollbacks_fail_no_request(site):
    second = site.approved(mislabeled())
    steps = [
        (pb.PromoteVersionRequest(model=second), "2"),
        (pb.RollBackModelRequest(model=second), "1"),
    ]
    with Cluster(site, 2) as cluster, Load(cluster.clients, retries=False, callers=2) as load:
        for request, expected in steps * 10:
            cluster.clients[0].call(request)
            for lane, client in enumerate(cluster.clients):
                eventually(lambda: served_by(client) == expected)  # noqa: B023
                load.wait_for_more(lane)

    assert load.failures == []
    assert {
        (a.model.version, a.prediction.classes[0].label, a.explanation.contrast.label)
        for opinion in load.answers.values()
        for a in opinion.assessments
    } == {("1", *["Non Small Cell Lung Cancer"] * 2), ("2", "Glioma", "Glioma")}
    assert_each_is_logged_once(site, load.answers.values())


def test_a_bundle_that_fails_to_load_leaves_the_old_one_serving_unless_it_is_recalled(site):
    second = site.approved(mislabeled())
    with Cluster(site, 1) as cluster:
        (client,), inference = cluster.clients, cluster.lanes[0]["inference"].process.pid
        os.kill(inference, signal.SIGSTOP)
        client.call(pb.PromoteVersionRequest(model=second))
        site.change_a_byte("bundles", digest_of(mislabeled().files[CARD]))
        os.kill(inference, signal.SIGCONT)

        (problem,) = eventually(lambda: client.call(ListModelsRequest()).problems)
        assert "version 2 does not load" in problem
        assert client.ask(EXAMPLE).assessments[0].model.version == "1"
        client.call(pb.RecallVersionRequest(model=version(1), reason="unsound"))
        with pytest.raises(errors.NoModelError):
            client.ask(EXAMPLE)


def test_a_replica_that_has_not_heard_of_a_recall_adds_no_opinion(site):
    site.call(pb.PromoteVersionRequest(model=site.approved(mislabeled())))
    with Cluster(site, 2) as cluster:
        (client, _), (first, second) = cluster.clients, cluster.lanes
        first["gateway"].kill()
        first["gateway"].settings = first["gateway"].settings | {
            "inference_address": second["inference"].address
        }
        first["gateway"].start()
        second["registry"].kill()
        given = eventually(lambda: client.ask(EXAMPLE), ignoring=errors.UnavailableError)

        client.call(pb.RecallVersionRequest(model=version(2), reason="unsound"))
        client.call(pb.RollBackModelRequest(model=ModelVersion(name=NAME)))

        assert served_by(client) == "2"
        with pytest.raises(errors.UnavailableError):
            client.ask(EXAMPLE)
        second["registry"].start()
        resumed = eventually(lambda: client.ask(EXAMPLE), ignoring=errors.UnavailableError)
        assert resumed.assessments[0].model.version == "1"
        assert [
            r.opinion for r in client.call(pb.ListOpinionsRequest(model=version(2))).opinions
        ] == [given.id]


def test_under_load_shadows_are_dropped_and_answers_are_not(local_site):
    local_site.call(pb.ShadowVersionRequest(model=local_site.approved(mislabeled())))
    with local_site.client(max_batch_size=2) as client:
        opinions = list(client.ask_each(synthetic_reports(300, 7, with_panel=False)))

    assert {opinion.assessments[0].model.version for opinion in opinions} == {"1"}
    assert (
        sum(pair.count for pair in local_site.call(pb.CompareShadowRequest(model=version(2))).pairs)
        < 100
    )


def test_commits_are_synced(site, storage):
    if storage != "sqlite":
        name = site.stated["database_url"].rpartition("/")[2]
        site.sql(f"ALTER DATABASE {name} SET synchronous_commit = off")
    query, synced = (
        ("PRAGMA synchronous", 2) if storage == "sqlite" else ("SHOW synchronous_commit", "on")
    )

    with closing(open_database(site.settings())) as database, database.writing() as connection:
        assert connection.exec_driver_sql(query).scalar() == synced


@pytest.mark.external
def test_a_postgresql_that_does_not_sync_is_refused():
    with (
        servers.postgres("-c fsync=off") as server,
        closing(Postgres(server.url())) as database,
        pytest.raises(errors.ConfigurationError, match="fsync"),
    ):
        database.writing().__enter__()


@contextmanager
def small_disk():
    with TemporaryDirectory() as folder:
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=200m,mode=777", "none", folder], check=True
        )
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def survives(site, break_it, mend_it):
    """Calls fail clearly, no opinion leaves without its record, and service resumes by itself."""
    with site.serve() as server, server.client() as client:
        answers = [client.ask(EXAMPLE)]
        break_it()
        with pytest.raises(errors.UnavailableError, match="the registry's database failed"):  # noqa: PT012
            for _ in range(5000):
                answers.append(client.ask(EXAMPLE))
        mend_it()
        answers.append(eventually(lambda: client.ask(EXAMPLE), ignoring=errors.UnavailableError))
        assert "synthetic-1" not in server.log
    assert_each_is_logged_once(site, answers)


@pytest.mark.external
def test_a_full_disk(new_site, storage):
    site = new_site()
    with small_disk() as disk, ExitStack() as stack:
        if storage == "sqlite":
            site.home = disk / "home"
        else:
            site.stated["database_url"] = stack.enter_context(
                servers.postgres(within=disk)
            ).new_database()

        def fill():
            with suppress(OSError):
                (disk / "filler").write_bytes(bytes(200 << 20))

        survives(site, fill, (disk / "filler").unlink)


def test_a_database_that_is_down(site, storage):
    if storage == "sqlite":
        renames = ("opinions RENAME TO away", "away RENAME TO opinions")
        survives(site, *(partial(site.sql, f"ALTER TABLE {rename}") for rename in renames))
    else:
        with servers.postgres() as server:
            site.stated["database_url"] = server.new_database()
            survives(site, server.crash, server.start)


def test_a_database_deleted_under_a_running_service_stops_the_answers(local_site):
    with local_site.client() as client:
        (local_site.home / "registry.db").unlink()

        with pytest.raises(errors.UnavailableError, match="removed"):
            client.ask(EXAMPLE)
