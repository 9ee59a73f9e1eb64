"""Stored opinions: retries, replay and erasure."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncopinion.gateway.fingerprints import Fingerprint
from oncopinion.gateway.replay import compare
from oncopinion.platform import errors
from oncopinion.platform.auth import PRODUCT
from oncopinion.platform.blobs import BlobStore, open_shelf
from oncopinion.registry import retention
from oncopinion.registry.store import Store
from oncopinion.v1.case_pb2 import Document
from oncopinion.v1.gateway_pb2 import AskRequest
from oncopinion.v1.models_pb2 import PromoteVersionRequest, ShadowVersionRequest
from oncopinion.v1.opinion_pb2 import Assessment
from tests.benchmarks.interfaces import synthetic_reports
from tests.board.cases import scan
from tests.conftest import EXAMPLE
from tests.governance.site import SCAN, mislabeled
from tests.servers import eventually


def test_a_request_id_has_one_opinion_and_one_content(site):
    with site.client() as one, site.client() as other, ThreadPoolExecutor(8) as pool:
        asked = list(pool.map(lambda c: c.ask(EXAMPLE, request_id="r"), [one, other] * 8))

        assert all(opinion == asked[0] for opinion in asked)
        for change in ({"versus": "Glioma"}, {"assay": "exome"}):
            with pytest.raises(errors.RequestIdReusedError):
                one.ask(EXAMPLE, request_id="r", **change)
        for content in (EXAMPLE.read_bytes() + b" ", b"{"):
            with pytest.raises(errors.RequestIdReusedError):
                one.ask(content, request_id="r")
        with pytest.raises(errors.InputError, match="128"):
            one.ask(EXAMPLE, request_id="r" * 129)
    with site.client(actor="another") as client:
        assert client.ask(EXAMPLE, request_id="r").id != asked[0].id
    actions = [record.action for record in site.records(opinion=asked[0].id)]
    assert actions == ["opinion.give"] + ["opinion.repeat"] * 15


def test_a_retry_gets_the_same_files_and_a_streamed_one_the_same_opinion(client):
    first, again = (client.ask_with_files(SCAN, request_id="files") for _ in range(2))
    large = EXAMPLE.read_bytes() + b" " * (17 << 20)

    assert first[0] == again[0]
    assert [file.name for file in first[1]] == [file.name for file in again[1]] != []
    assert client.ask(large, request_id="large") == client.ask(large, request_id="large")
    with pytest.raises(errors.RequestIdReusedError):
        client.ask(large + b" ", request_id="large")


@given(
    *[
        st.lists(
            st.lists(st.sampled_from([b"", b"a", b"ab", b"b"]), min_size=1, max_size=3), max_size=3
        )
    ]
    * 2
)
def test_fingerprints_are_equal_just_when_the_documents_are(one, other):
    def key(documents):
        pieces = (Document(content=p, continues=n > 0) for d in documents for n, p in enumerate(d))
        return Fingerprint(AskRequest(request_id="r")).add(pieces).finish().key

    assert (key(one) == key(other)) == ([*map(b"".join, one)] == [*map(b"".join, other)])


def test_opinions_replay_on_their_own_version_and_precision(site):
    with site.client() as client:
        # In batches, which round otherwise than a single case does.
        opinions = list(client.ask_each(synthetic_reports(60, 7, with_panel=True)))
        opinions += [
            client.ask(EXAMPLE, label="Glioma", versus="Melanoma"),
            client.ask(SCAN, label="benign"),
        ]
    site.call(PromoteVersionRequest(model=site.approved(mislabeled())))

    with site.client(int8=False) as client:
        replays = [one for opinion in opinions for one in client.replay(opinion.id)]

        assert [(r.model.version, list(r.differences)) for r in replays] == [("1", [])] * 62
        assert replays[-1].this_run == replays[-1].first_run
        site.change_a_byte("pixels", opinions[-1].case.images[0].pixels)
        with pytest.raises(errors.IntegrityError):
            client.replay(opinions[-1].id)
    assert len(site.records(action="opinion.replay")) == 63


def test_a_replay_names_what_differs_and_not_its_values(client):
    first = client.ask(EXAMPLE).assessments[0]
    again = Assessment.FromString(first.SerializeToString())
    again.prediction.classes[0].probability -= 0.25
    again.explanation.pathways[0].name = "Another"

    replay = compare(first, again)

    assert replay.differences == ["prediction.classes.probability", "explanation.pathways.name"]
    assert replay.probability_change == pytest.approx(0.25)
    assert "abstention" in compare(first, Assessment(abstention={})).differences


def test_erasure_takes_an_opinion_with_its_parts_and_leaves_the_chain_whole(site):
    site.call(ShadowVersionRequest(model=site.approved(mislabeled())))
    with site.client() as client:
        report, image, same_image = (
            client.ask(EXAMPLE, request_id="r"),
            client.ask(SCAN),
            client.ask(SCAN),
        )
    ((content,),) = site.sql("SELECT content FROM opinions WHERE id = :id", id=report.id)
    pixels = BlobStore(site.settings(), "pixels")
    assert site.sql("SELECT count(*) FROM shadow_answers") == [(1,)]

    with closing(Store(site.settings())) as store:
        with pytest.raises(errors.NotFoundError):
            retention.erase_named(store, [report.id, "0" * 32], PRODUCT, "")
        assert retention.erase_named(store, [report.id, image.id], PRODUCT, "on request") == 2
        assert list(pixels.digests()) == [same_image.case.images[0].pixels]
        assert retention.erase_named(store, [image.id, same_image.id], PRODUCT, "") == 1

    assert list(pixels.digests()) == site.sql("SELECT * FROM shadow_answers") == []
    assert not any(b"synthetic-1" in path.read_bytes() for path in site.home.glob("registry.db*"))
    assert site.verify().intact
    assert site.records(patient="synthetic-1", action="opinion.erase")[0].reason == "on request"
    with site.client() as client:
        for read in (
            lambda: client.get_opinion(report.id),
            lambda: client.ask(EXAMPLE, request_id="r"),
        ):
            with pytest.raises(errors.NotFoundError, match="erased"):
                read()
    assert site.records(opinion=report.id)[-1].action == "call.refuse"
    bring_back = "UPDATE opinions SET erasure = NULL, content = :content WHERE id = :id"
    site.sql(bring_back, content=content, id=report.id)
    assert "erased is back" in site.verify().fault


def test_a_server_erases_what_has_expired_and_no_more(site, monkeypatch):
    with site.client() as client:
        with monkeypatch.context() as patch:
            patch.setattr(
                "oncopinion.registry.audit.log.time_text", lambda: "2020-01-01T00:00:00.000000Z"
            )
            old = client.ask(SCAN)
        recent = client.ask(EXAMPLE)
    # Pixels that were stored a moment ago wait for a later sweep.
    monkeypatch.setattr(retention, "_GRACE", timedelta(0))

    with site.serve(retention_days=365) as server, server.client() as client:
        assert [
            record.opinion for record in eventually(lambda: site.records(action="opinion.erase"))
        ] == [old.id]
        assert client.get_opinion(recent.id) == recent
    with closing(Store(site.settings())) as store:
        assert retention.sweep_pixels(store) == 1


def test_a_sweep_takes_only_old_pixels_of_no_opinion_and_none_in_a_shared_store(local_site):
    with local_site.client() as client:
        used = client.ask(SCAN).case.images[0].pixels
    with closing(Store(local_site.settings())) as store:
        orphan, sent_again = store.pixels.put(b"orphan"), store.pixels.put(b"again")
        for path in (local_site.home / "blobs" / "pixels").iterdir():
            os.utime(path, (time.time() - 7200,) * 2)
        store.pixels.put(b"again")
        owners = open_shelf(store.settings, "owners")
        owners.write("another log", b"")

        assert retention.sweep_pixels(store) == 0
        assert store.pixels.written(orphan)
        owners.delete("another log")
        assert retention.sweep_pixels(store) == 1
        assert set(store.pixels.digests()) == {used, sent_again}


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE audit_log SET seal = 'changed' WHERE sequence = :named",
        "UPDATE opinion_pixels SET opinion = :named WHERE opinion = :other",
        "UPDATE opinions SET id = 'moved' WHERE sequence = :named; "
        "UPDATE opinions SET id = :id WHERE sequence = :other",
    ],
    ids=["its seal", "another's image", "another's id"],
)
def test_an_erasure_deletes_no_image_unless_the_log_vouches_for_it(local_site, tampering):
    with local_site.client() as client:
        named, other = client.ask(scan(1, "named")), client.ask(scan(2, "other"))
    places = {"named": named.audit.sequence, "other": other.audit.sequence}
    local_site.sql(*tampering.split("; "), id=named.id, **places)

    with closing(Store(local_site.settings())) as store:
        with pytest.raises(errors.IntegrityError):
            retention.erase_named(store, [named.id], PRODUCT, "")

        assert set(store.pixels.digests()) == {o.case.images[0].pixels for o in (named, other)}
