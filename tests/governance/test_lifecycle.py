"""A version from registration to recall."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncopinion.client import Governance
from oncopinion.platform import errors
from oncopinion.registry.models.catalog import Catalog, Step
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.audit_pb2 import AuditRecord
from oncopinion.v1.opinion_pb2 import ModelVersion
from tests.conftest import EXAMPLE
from tests.governance.site import NAME, SCAN, SHIPPED_NAMES, mislabeled, variant, version
from tests.servers import eventually

LUNG = "Non Small Cell Lung Cancer"


def answer(site):
    with site.client() as client:
        return client.ask(EXAMPLE)


def test_nothing_is_served_until_another_person_approves_that_very_bundle(site, shipped):
    register = pb.RegisterVersionRequest(files=mislabeled().files)
    model = site.call(register).change.version.model
    assert site.call(register, "another").change.version.registrant == "local:owner"
    other_digest = ModelVersion(name=NAME, version="2", digest=shipped.digest)

    for request, actor, cause in (
        (pb.PromoteVersionRequest(model=model), "owner", "not been approved"),
        (pb.ShadowVersionRequest(model=model), "owner", "not been approved"),
        (pb.ApproveVersionRequest(model=model), "Owner", "another than its registrant"),
        (pb.ApproveVersionRequest(model=other_digest), "approver", "that digest"),
        (pb.ApproveVersionRequest(model=version(2)), "approver", "that digest"),
        (pb.RollBackModelRequest(model=ModelVersion(name=NAME)), "owner", "no earlier champion"),
    ):
        with pytest.raises(errors.NotAllowedError, match=cause):
            site.call(request, actor)
    site.call(pb.ApproveVersionRequest(model=model), "approver")
    assert answer(site).assessments[0].model.version == "1"

    site.call(pb.PromoteVersionRequest(model=version(2, " Tumor-Origin")))

    opinion = answer(site)
    assert opinion.assessments[0].model == model
    assert opinion.approvals[0].approver == "local:approver"
    assert len(site.records(action="call.refuse")) == 6


def test_a_shadow_changes_no_answer_and_its_disagreements_are_shown(site):
    before = answer(site)
    site.call(pb.ShadowVersionRequest(model=site.approved(mislabeled())))

    with site.client() as client:
        beside, abstained = client.ask(EXAMPLE), client.ask(SCAN, model=NAME)

    assert beside.assessments == before.assessments
    assert abstained.assessments[0].HasField("abstention")
    found = site.call(pb.CompareShadowRequest(model=ModelVersion(name=NAME)))
    assert {(pair.champion, pair.shadow, pair.count) for pair in found.pairs} == {
        (LUNG, "Glioma", 1),
        ("(abstains)", "(abstains)", 1),
    }
    assert [case.opinion for case in found.disagreements] == [beside.id]
    site.call(pb.ShadowVersionRequest(model=version(2), stop=True))
    answer(site)
    assert site.call(pb.CompareShadowRequest(model=version(2))).pairs == found.pairs


def test_a_recall_lists_and_marks_its_opinions_and_history_says_what_was_live(site):
    sound = answer(site)
    site.call(pb.PromoteVersionRequest(model=site.approved(mislabeled())))
    with site.client() as client:
        wrong = [client.ask(EXAMPLE, request_id=name) for name in "ab"]
    during = datetime.now(UTC)

    recall = site.call(pb.RecallVersionRequest(model=version(2), reason="Reversed\nlabels"))

    assert [record.opinion for record in recall.given.opinions] == [o.id for o in wrong]
    with site.client() as client:
        for again in (client.get_opinion(wrong[0].id), client.ask(EXAMPLE, request_id="a")):
            assert (again.id, again.assessments[0].recall.reason) == (
                wrong[0].id,
                "Reversed labels",
            )
            assert again.assessments[0].notice.startswith("RECALLED")
        assert client.get_opinion(sound.id) == sound
        with pytest.raises(errors.NoModelError, match="genomic"):
            client.ask(EXAMPLE)
        assert client.ask(b"Gene,Variant\nKRAS,G12D", SCAN).warnings == [
            "No model in service reads the genomic findings."
        ]
    with pytest.raises(errors.NotAllowedError, match="recalled"):
        site.call(pb.PromoteVersionRequest(model=version(2)))
    site.call(pb.RollBackModelRequest(model=ModelVersion(name=NAME)))
    assert answer(site).assessments == sound.assessments

    def live(**span):
        periods = site.call(pb.GetHistoryRequest(name=NAME, **span)).periods
        return [(period.model.version, period.approval.approver) for period in periods]

    first, second = ("1", "oncopinion"), ("2", "local:approver")
    assert live() == [first, second, first]
    assert live(start_time=during, end_time=during) == [second]
    assert live(end_time=datetime(2020, 1, 1, tzinfo=UTC)) == []
    assert site.verify().intact


def test_the_commands_take_a_version_through_its_life(local_site, tmp_path):
    (bundle := mislabeled()).write(tmp_path / "new")

    with local_site.serve() as server:

        def run(*arguments, **settings):
            done = local_site.cli(*arguments, "--server", server.address, **settings)
            assert done.returncode == 0, done.stderr
            return done.stdout

        assert bundle.digest in run("model", "register", tmp_path / "new")
        run("model", "approve", NAME, 2, "--digest", bundle.digest, actor="second")
        assert "champion" in run("model", "promote", NAME, 2)
        with server.client() as client:
            eventually(lambda: client.models()[-1].model.version == "2")
            opinion = client.ask(EXAMPLE)
        assert opinion.id in run("model", "recall", NAME, 2, "--reason", "[bold]wrong")
        assert "Reason: [bold]wrong" in run("show", opinion.id)
        assert "version 1: champion" in run("model", "rollback", NAME)
        today = f"{datetime.now(UTC).astimezone():%Y/%-m/%-d}"
        assert "version 2 as champion" in run(
            "model", "history", "--since", "2020.1.2", "--until", today
        )
        assert "reproduced" in run("audit", "replay", opinion.id)
    assert "year first" in local_site.cli("model", "history", "--on", "01/02/2027").stderr


def test_local_mode_serves_bundles_while_configured_and_never_overrules_a_person(
    local_site, tmp_path
):
    variant(name="trial").write(tmp_path / "trial")
    trial = {"bundles": [tmp_path / "trial"]}

    def served(**settings):
        with local_site.client(**settings) as client:
            return [loaded.model.name for loaded in client.models()]

    with local_site.client(**trial):
        assert served() == [*SHIPPED_NAMES[:-1], "trial", NAME]
    assert served() == SHIPPED_NAMES
    with local_site.client(), pytest.raises(errors.ConfigurationError, match="another process"):
        served(**trial)
    local_site.call(pb.RetireModelRequest(model=ModelVersion(name=NAME)))
    assert served() == SHIPPED_NAMES[:-1]


def test_production_serves_nothing_that_was_approved_for_evaluation(site, provider, shipped):
    earlier = answer(site)
    model = earlier.assessments[0].model

    with site.serve(mode="production", oidc=provider.settings) as server:

        def call(role, request):
            with Governance(server.address, token=provider.token(role)) as client:
                return client.call(request)

        with server.client(token=provider.token("clinician")) as client:
            with pytest.raises(errors.NoModelError):
                client.ask(EXAMPLE)
            with pytest.raises(errors.NotAllowedError, match="not been approved"):
                call("model-owner", pb.PromoteVersionRequest(model=model))
            with pytest.raises(errors.PermissionDeniedError):
                site.call(pb.ApproveVersionRequest(model=model), mode="production")
            call("approver", pb.ApproveVersionRequest(model=model))
            call("model-owner", pb.PromoteVersionRequest(model=model))
            (approval,) = eventually(
                lambda: client.ask(EXAMPLE), ignoring=errors.NoModelError
            ).approvals
            assert (approval.approver, approval.for_evaluation) == ("approver", False)
            assert client.get_opinion(earlier.id).approvals[0].for_evaluation
    with pytest.raises(errors.ConfigurationError, match="in production"):
        site.client()


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["promote", "shadow", "rollback", "retire", "recall"]),
            st.sampled_from("123"),
        )
    )
)
def test_after_any_steps_a_recalled_version_is_nowhere_and_periods_do_not_overlap(wishes):
    steps = []

    def take(action, number):
        model = ModelVersion(name=NAME, version=number, digest=number)
        record = AuditRecord(
            action=f"model.{action}", models=[model], time={"seconds": len(steps) + 1}
        )
        steps.append(Step(record, {}))

    for number in "123":
        take("register", number)
        take("approve", number)
    recalled = set()
    for action, number in wishes:
        catalog = Catalog(steps)
        champion, earlier = catalog.champions.get(NAME), catalog.earlier_champions[NAME]
        number = {"rollback": earlier and earlier[-1], "retire": champion}.get(action, number)
        if (
            number
            and number not in recalled
            and (number != champion or action in ("retire", "recall"))
        ):
            take(action, number)
            recalled |= {number} if action == "recall" else set()

    catalog = Catalog(steps)
    held = [*catalog.champions.values(), *catalog.earlier_champions[NAME]]
    assert len(held) == len(set(held))
    assert not recalled & {*held, *catalog.shadows.values(), *filter(catalog.may_answer, "123")}
    reigns = [period for period in catalog.periods if period.stage == pb.STAGE_CHAMPION]
    assert all(0 < a.end_time.seconds <= b.start_time.seconds for a, b in pairwise(reigns))
    assert [p.model.digest for p in reigns if not p.HasField("end_time")] == [
        *catalog.champions.values()
    ]
