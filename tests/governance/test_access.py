"""Every RPC against every kind of caller, on five services with TLS, mutual TLS and OIDC."""

import base64
import json
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1.health_pb2 import DESCRIPTOR
from joserfc.jwk import OctKey, RSAKey

from oncopinion.client import Client, Governance
from oncopinion.platform import errors
from oncopinion.platform.access import ROLES, authorize_service, authorize_user
from oncopinion.platform.apis import APIS, SERVICES
from oncopinion.platform.settings import Settings
from oncopinion.v1 import cases_pb2
from oncopinion.v1.audit_pb2 import SearchAuditRequest
from oncopinion.v1.gateway_pb2 import GetReportRequest
from oncopinion.v1.registry_pb2 import Caller
from oncopinion_models.lesions.phantoms import phantom
from tests import fhir
from tests.board.cases import LUNG, record
from tests.conftest import EXAMPLE, five_services, run_cli
from tests.dicom import files, ultrasound
from tests.governance.site import Site
from tests.identities import Authority, new_key
from tests.servers import http_server

CARE = "Ask AskInParts Inspect InspectInParts GetOpinion ListModels GetReport"
CARE += " ExplainContrast AskWhatIf AskDifferential ListCases RecordFeedback FindSimilar"
READING = "ListModels ListVersions ListOpinions GetHistory CheckMlflow"
STOPPING = "RollBackModel RetireModel RecallVersion CompareShadow MonitorModel"
MAY_CALL = {
    "clinician": CARE,
    "integrator": f"{CARE} OfferCard AnswerCard",
    "model-owner": f"{READING} {STOPPING} RegisterVersion ShadowVersion PromoteVersion",
    "approver": f"{READING} {STOPPING} ApproveVersion",
    "auditor": f"{READING} ReplayOpinion VerifyAudit MakeCheckpoint SearchAudit",
    "administrator": "",
}
DENIED, UNKNOWN = grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAUTHENTICATED


class Secured:
    def __init__(self, stack, folder, provider):
        self.provider, self.authority = provider, Authority(folder / "ca")
        self.public, self.site = Authority(folder / "public"), Site(folder / "home")
        self.record = stack.enter_context(http_server(lambda request: (404, {}, b"{}")))
        self.services = stack.enter_context(
            five_services(
                self.site.home,
                lambda name: {"service_tls": self.authority.issue(name)},
                gateway_tls=self.public.issue("public"),
                oidc=provider.settings | {"organization_claim": "org"},
                organizations={"north": {"fhir": {"url": self.record.url}}},
                fhir={"url": self.record.url},
            )
        )

    def token(self, *roles, org="north", **claims):
        return self.provider.token(*roles, org=org, **claims)

    def client(self, role, kind=Client, **claims):
        settings = Settings(gateway_tls={"ca_file": self.public.file})
        return kind(
            self.services["gateway"].address, token=self.token(role, **claims), settings=settings
        )

    def statuses(self, name, credentials, metadata=()):
        """What each RPC of that server says to an empty request."""
        address, found = self.services[name].address, {}
        opened = (
            grpc.secure_channel(address, credentials)
            if credentials
            else grpc.insecure_channel(address)
        )
        with opened as channel:
            for method in (method for api in APIS[name] for method in api.methods):
                call = channel.stream_unary(f"/{method.containing_service.full_name}/{method.name}")
                empty = GetMessageClass(method.input_type)().SerializeToString()
                found[method.name] = call.future(iter([empty]), 30, metadata).code()
        return found

    def as_user(self, authorization):
        credentials = grpc.ssl_channel_credentials(self.public.file.read_bytes())
        return self.statuses(
            "gateway", credentials, authorization and [("authorization", authorization)]
        )

    def as_service(self, name, tls, metadata=()):
        pair = (Path(tls[part]).read_bytes() for part in ("key_file", "certificate_file") if tls)
        return self.statuses(
            name, grpc.ssl_channel_credentials(self.authority.file.read_bytes(), *pair), metadata
        )


@pytest.fixture(scope="module")
def secured(tmp_path_factory, provider):
    with ExitStack() as stack:
        yield Secured(stack, tmp_path_factory.mktemp("secured"), provider)


@pytest.mark.parametrize("role", MAY_CALL)
def test_a_role_opens_its_rpcs_and_each_denial_is_audited(secured, role):
    statuses = secured.as_user(f"Bearer {secured.token(role, sub=f'only {role}')}")

    denied = {name for name, status in statuses.items() if status == DENIED}
    assert statuses.keys() - denied == set(MAY_CALL[role].split())
    assert not {UNKNOWN, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNAVAILABLE} & {
        *statuses.values()
    }
    assert {
        r.method for r in secured.site.records(actor=f"only {role}", action="call.deny")
    } == denied


def test_no_token_and_bad_tokens_open_nothing_and_do_not_fill_the_log(secured):
    def token(**claims):
        return secured.token(*ROLES, **claims)

    header, claims, signature = token().split(".")
    unsigned = base64.urlsafe_b64encode(b'{"alg":"none","kid":"first"}').decode().rstrip("=")
    public_key = secured.provider.keys[0].as_pem(private=False)
    bad = [
        token(exp=time.time() - 60),
        token(exp=None),
        token(nbf=time.time() + 600),
        token(aud="another"),
        token(aud=None),
        token(iss="https://another.example"),
        token(sub=None),
        token(sub="oncopinion"),
        token(org=None),
        token(org=""),
        token(org=["north", "south"]),
        token(key=new_key("first", RSAKey)),
        token(key=new_key("unknown")),
        token(key=OctKey.import_key(b"".join(public_key.splitlines()[1:-1]), {"kid": "first"})),
        f"{unsigned}.{claims}.",
        f"{header}.{token(sub='another').split('.')[1]}.{signature}",
        "not a token",
    ]
    before = secured.site.verify().head.sequence

    for authorization in ("", f"Basic {token()}", *(f"Bearer {one}" for one in bad)):
        assert set(secured.as_user(authorization).values()) == {UNKNOWN}, authorization

    assert 1 <= secured.site.verify().head.sequence - before <= 2
    assert secured.site.records(action="call.unauthenticated")
    assert not (secured.site.home / "token").exists()


@pytest.mark.parametrize("name", SERVICES[1:])
def test_a_service_takes_calls_from_its_proper_callers_alone(secured, name):
    everyone = [("oncopinion-caller-bin", Caller(actor="someone", roles=ROLES).SerializeToString())]

    def opened(*identities, metadata=everyone):
        statuses = secured.as_service(name, secured.authority.issue(*identities), metadata)
        return {method for method, status in statuses.items() if status != DENIED}

    methods = {method.name for api in APIS[name] for method in api.methods}
    assert opened("gateway") == methods - {"ListDeployments"}
    assert opened("inference") == methods & {"ListDeployments"}
    for identities in (
        ["intake"],
        ["explanation"],
        ["registry"],
        ["other"],
        ["gateway", "inference"],
    ):
        assert opened(*identities) == set()
    assert "ApproveVersion" not in opened("gateway", metadata=())
    for tls in (None, secured.public.issue("gateway"), secured.authority.issue("gateway", days=-1)):
        assert set(secured.as_service(name, tls).values()) == {grpc.StatusCode.UNAVAILABLE}
    assert set(secured.statuses(name, None).values()) == {grpc.StatusCode.UNAVAILABLE}


def test_an_rpc_that_is_not_listed_is_denied_to_all():
    method, everyone = DESCRIPTOR.services_by_name["Health"].methods[0], Caller(roles=ROLES)
    with pytest.raises(errors.PermissionDeniedError):
        authorize_user(method, everyone)
    with pytest.raises(errors.PermissionDeniedError):
        authorize_service(method, "gateway", everyone)


def test_an_organization_bounds_what_is_read_fetched_and_searched(secured):
    with secured.client("clinician") as north, secured.client("clinician", org="south") as south:
        opinion = north.ask(EXAMPLE, request_id="r")

        assert north.get_opinion(opinion.id) == opinion
        with pytest.raises(errors.NotFoundError, match="no opinion has that id"):
            south.get_opinion(opinion.id)
        assert south.ask(EXAMPLE, request_id="r").id != opinion.id
        with pytest.raises(errors.ConfigurationError, match="organization"):
            south.inspect(patient="p")
        assert secured.record.asked == []
        with pytest.raises(errors.NotFoundError):
            north.inspect(patient="p")
        assert secured.record.asked

    def seen_by(org):
        with secured.client("auditor", Governance, org=org) as auditor:
            return [
                record.action for record in auditor.search(SearchAuditRequest(opinion=opinion.id))
            ]

    assert (seen_by("north"), seen_by("south")) == (
        ["opinion.give", "opinion.read", "call.deny"],
        ["call.refuse"],
    )
    for role, sees in (("auditor", False), ("approver", True)):
        with secured.client(role, Governance, org=["south"]) as client:
            assert (
                opinion.id in [r.opinion for r in client.opinions_of("tumor-origin", "1")]
            ) == sees
    with secured.client("auditor", org="south") as auditor, pytest.raises(errors.NotFoundError):
        auditor.replay(opinion.id)


def test_an_organization_bounds_what_is_listed_found_alike_and_judged(secured):
    with (
        secured.client("integrator", org="east") as east,
        secured.client("integrator", org="west") as west,
    ):
        theirs, earlier, own = (
            client.ask(record(LUNG, patient=str(n))) for n, client in enumerate((west, east, east))
        )
        card = west.call(cases_pb2.OfferCardRequest(id=theirs.id, user="someone")).card
        east.call(cases_pb2.AnswerCardRequest(card=card, feedback={"reason": "planted"}))

        assert [case.id for case in east.call(cases_pb2.FindSimilarRequest(id=own.id)).cases] == [
            earlier.id
        ]
        assert [case.id for case in east.call(cases_pb2.ListCasesRequest()).cases] == [
            own.id,
            earlier.id,
        ]
        for request in (
            cases_pb2.FindSimilarRequest(id=theirs.id),
            cases_pb2.RecordFeedbackRequest(id=theirs.id, feedback={"reason": "planted"}),
            GetReportRequest(id=theirs.id),
        ):
            with pytest.raises(errors.NotFoundError):
                east.call(request)
        assert west.get_opinion(theirs.id) == theirs
    assert len(secured.site.records(opinion=theirs.id, action="call.deny")) == 3


def test_a_large_stream_gets_its_real_error_and_a_large_token_is_taken(secured):
    groups = [f"{number:036}" for number in range(400)]
    for claims, error in (
        ({"exp": 1}, errors.UnauthenticatedError),
        ({"groups": groups}, errors.PermissionDeniedError),
    ):
        with secured.client("auditor", **claims) as client:
            for _ in range(15):
                with pytest.raises(error):
                    client.ask(b"x" * (17 << 20))


def test_bytes_that_are_no_request_are_refused_and_audited(secured):
    credentials = grpc.ssl_channel_credentials(secured.public.file.read_bytes())
    metadata = [("authorization", f"Bearer {secured.token('clinician', sub='garbled')}")]
    with grpc.secure_channel(secured.services["gateway"].address, credentials) as channel:
        for name, messages in (("Ask", [b"\xff"]), ("Ask", []), ("AskInParts", [b"", b"\xff"])):
            call = channel.stream_unary(f"/oncopinion.v1.GatewayService/{name}")
            assert (
                call.future(iter(messages), 30, metadata).code() == grpc.StatusCode.INVALID_ARGUMENT
            )

    assert [record.reason for record in secured.site.records(actor="garbled")] == [
        "INVALID_INPUT"
    ] * 3


def test_a_client_trusts_only_the_gateways_authority_and_rereads_its_token(secured, tmp_path):
    address, token = secured.services["gateway"].address, tmp_path / "token"
    token.write_text(secured.token("clinician", exp=1) + "\n")

    def client(authority):
        return Client(
            address, settings=Settings(token_file=token, gateway_tls={"ca_file": authority.file})
        )

    with (
        client(secured.authority) as wrong,
        pytest.raises(errors.UnavailableError, match="TLS with"),
    ):
        wrong.models()
    with client(secured.public) as right:
        with pytest.raises(errors.UnauthenticatedError, match="expired"):
            right.models()
        token.write_text(secured.token("clinician"))
        assert right.models()


def test_a_marker_in_patient_fields_reaches_no_log_error_or_audit_record(secured):
    marker = "MARKER"

    def marked(value):
        if isinstance(value, dict):
            return {k: v if k in ("resourceType", "type") else marked(v) for k, v in value.items()}
        return [marked(one) for one in value] if isinstance(value, list) else marker

    patient = fhir.patient(marker) | {
        "name": [{"family": marker}],
        "identifier": [{"value": marker}],
    }
    scan = ultrasound(phantom(0)[0])
    scan.PatientID = scan.PatientName = scan.StudyDescription = marker
    report, (image,) = EXAMPLE.read_bytes().replace(b"synthetic-1", marker.encode()), files(scan)
    cases = [
        [report],
        [image],
        [report, image],
        [report[:-50]],
        [image[:900]],
        [patient, fhir.patient(f"{marker}2")],
        [marked(json.loads(report))],
        [f"Sample,Gene,Variant\n{marker},{marker},{marker}\n{marker}2,KRAS,G12D".encode()],
        [f"<Patient xmlns='http://hl7.org/fhir'><id value='{marker}'><{marker}".encode()],
        [],
    ]
    said, opinions = [], []
    with secured.client("clinician") as client, secured.client("auditor") as denied:
        for case in cases:
            for call in (client.ask, client.inspect, denied.ask):
                for named in ({}, {"patient": f"{marker}3"}, {"assay": marker}):
                    try:
                        opinions.append(str(call(*case, **named)))
                    except errors.OncopinionError as error:
                        said.append(str(error))
        client.ask(report, request_id=marker)
        with suppress(errors.NotFoundError):
            client.get_opinion(marker)

    assert len(said) > 50
    assert any(marker in opinion for opinion in opinions)
    assert secured.site.records(patient=marker)
    logs = [service.log for service in secured.services.values()]
    stored = (
        secured.site.sql("SELECT entry FROM audit_log"),
        secured.site.sql("SELECT request FROM opinions"),
    )
    assert marker not in repr([said, logs, stored]).upper()


@pytest.mark.parametrize(
    ("name", "stated", "missing"),
    [
        ("gateway", [], "`gateway_tls` and `oidc`"),
        ("gateway", ["gateway_tls"], "set `oidc`"),
        ("gateway", ["oidc", "service_tls"], "set `gateway_tls`"),
        ("registry", ["oidc", "gateway_tls"], "set `service_tls`"),
    ],
)
def test_a_service_does_not_leave_loopback_unguarded(tmp_path, provider, name, stated, missing):
    tls = Authority(tmp_path).issue(name)
    settings = {key: provider.settings if key == "oidc" else tls for key in stated}

    # The address is for documentation, so a broken guard could not bind it either.
    run = run_cli(tmp_path, "serve", name, **settings, **{f"{name}_address": "192.0.2.1:50051"})

    assert (run.returncode, missing in run.stderr) == (1, True), run.stderr


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"organizations": {"north": {}}}, "organization_claim"),
        ({"service_tsl": "{}"}, "not a setting"),
        ({"mode": "production"}, "needs `oidc`"),
        (
            {"gateway_tls": {"certificate_file": __file__, "key_file": __file__}},
            "not a certificate",
        ),
        ({"oidc": {"issuer": "http://provider.example", "audience": "a"}}, "https"),
        ({"database_url": "postgresql://user:secret@127.0.0.1/a"}, "audit_key_file"),
    ],
)
def test_unsafe_settings_are_named(tmp_path, settings, cause):
    run = run_cli(tmp_path, "serve", gateway_address="127.0.0.1:0", **settings)

    assert cause in run.stderr
    assert "secret" not in run.stderr
