"""The tables within the settings."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    ValidationError,
    model_validator,
)

Role = Literal["clinician", "integrator", "model-owner", "approver", "auditor"]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def require_https(address: str) -> str:
    url = HttpUrl(address)
    if url.scheme != "https" and url.host not in _LOOPBACK:
        raise ValueError("the address must be https")
    return address


class Strict(BaseModel):
    """The base of all that people write: a misspelled key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class AssaySettings(Strict):
    """One of a laboratory's tests."""

    genes: list[str] = []
    exome: bool = False
    panel: str = ""
    change_types: list[Literal["small_variant", "copy_number", "fusion"]] = []
    order_codes: list[str] = Field(default=[], description="`system|code`, or a bare code")

    @model_validator(mode="after")
    def _says_what_is_tested(self) -> Self:
        if bool(self.genes) + self.exome + bool(self.panel) != 1:
            raise ValueError("give one of `genes`, `panel` and `exome = true`")
        return self


class ServerSettings(Strict):
    url: HttpUrl
    ca_file: UserPath | None = None
    allow_http: bool = False
    authorization_file: UserPath | None = (
        None  # Holds the header's value, and is read at each fetch.
    )

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        self.check_address(self.url)
        return self

    def check_address(self, url: HttpUrl) -> None:
        if url.username or url.query or url.fragment:
            raise ValueError("an address must hold no password, query or fragment")
        if url.scheme == "http" and not (self.allow_http or url.host in _LOOPBACK):
            raise ValueError("use https, or set `allow_http` to send patient data unencrypted")


class SmartSettings(Strict):
    client_id: str
    key_file: UserPath
    key_id: str
    token_url: HttpUrl | None = None
    scope: str = ""


class FhirSettings(ServerSettings):
    smart: SmartSettings | None = None
    searches: list[Annotated[str, Field(pattern=r"^[A-Z]\w+(\?.+)?$")]] = [
        "Condition",
        "DiagnosticReport",
        "Observation",
        "Procedure",
        "ServiceRequest",
        "Specimen",
    ]

    @model_validator(mode="after")
    def _has_a_private_token_url(self) -> Self:
        if self.smart and self.smart.token_url:
            self.check_address(self.smart.token_url)
        return self


class Servers(Strict):
    """One organization's own servers."""

    fhir: FhirSettings | None = None
    dicomweb: ServerSettings | None = None


class GatewayTls(Strict):
    certificate_file: UserPath | None = None
    key_file: UserPath | None = None
    ca_file: UserPath | None = None  # For clients.


class ServiceTls(Strict):
    certificate_file: UserPath
    key_file: UserPath
    ca_file: UserPath
    identity: str = Field(default="spiffe://oncopinion/{service}", pattern=r"\{service\}")


class OidcSettings(Strict):
    issuer: str
    audience: str = Field(min_length=1)
    jwks_url: str | None = None
    ca_file: UserPath | None = None
    actor_claim: str = "sub"
    organization_claim: str | None = None
    roles_claim: str = "roles"
    roles: dict[str, list[Role]] | None = None

    @model_validator(mode="after")
    def _has_authentic_keys(self) -> Self:
        require_https(self.jwks_url or self.issuer)
        return self


class CdsClient(Strict):
    issuer: str = Field(min_length=1)
    jwks_url: Annotated[str, AfterValidator(require_https)]
    ca_file: UserPath | None = None
    organization: str = ""


class WebSettings(Strict):
    address: str | None = None
    url: HttpUrl | None = None
    session_key_file: UserPath | None = None
    session_minutes: float = Field(default=120, gt=0)
    client_id: str = ""
    client_secret_file: UserPath | None = None
    scope: str = "openid"
    parameters: dict[str, str] = {}
    cds_clients: list[CdsClient] = []

    @model_validator(mode="after")
    def _is_an_origin(self) -> Self:
        if self.url and (self.url.path != "/" or self.url.query or self.url.username):
            raise ValueError("`url` must be a scheme and a host, with no path")
        if self.url:
            require_https(str(self.url))
        return self


class LoadSettings(Strict):
    """For each replica."""

    max_calls: int = Field(default=512, ge=2)
    max_mebibytes: int = Field(default=1024, ge=1)
    calls_per_second: float = Field(default=2000, gt=0)  # Of one caller.


class TracingSettings(Strict):
    endpoint: HttpUrl
    ratio: float = Field(default=0.05, ge=0, le=1)
    ca_file: UserPath | None = None


class PolicyRule(Strict):
    """A bound on one validation figure of a model's card."""

    model: str
    patients: str
    measure: str
    at_least: float | None = None
    at_most: float | None = None
    below_champion_by: float | None = None
    above_champion_by: float | None = None
    least_patients: int = 1


def describe_invalid(error: ValidationError) -> str:
    places = (".".join(map(str, entry["loc"])) for entry in error.errors())
    return "; ".join(
        f"{place}: {entry['msg']}" if place else entry["msg"]
        for place, entry in zip(places, error.errors(), strict=True)
    )
