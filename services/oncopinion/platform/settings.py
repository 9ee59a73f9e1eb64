"""Settings, from `ONCOPINION_*` variables and a TOML file. Variables win."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.sections import (
    AssaySettings,
    FhirSettings,
    GatewayTls,
    LoadSettings,
    OidcSettings,
    PolicyRule,
    Servers,
    ServerSettings,
    ServiceTls,
    TracingSettings,
    UserPath,
    WebSettings,
    describe_invalid,
)
from oncopinion.platform.threads import usable_cores

Device = Literal["auto", "cpu", "cuda"]

_KUBERNETES = re.compile(r"_SERVICE_(HOST|PORT)|_PORT($|_\d)")
# What ties the services to a site's records.
_OF_THE_SITE = (
    "mode",
    "database_url",
    "blob_url",
    "audit_key_file",
    "mlflow_uri",
    "policy",
    "retention_days",
    "oidc",
)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ONCOPINION_", env_ignore_empty=True, extra="forbid", frozen=True
    )

    home: Path = Field(default_factory=lambda: Path.home() / ".oncopinion")
    mode: Literal["local", "production"] = "local"
    gateway_address: str = "127.0.0.1:50051"
    intake_address: str = "127.0.0.1:50052"
    inference_address: str = "127.0.0.1:50053"
    explanation_address: str = "127.0.0.1:50054"
    registry_address: str = "127.0.0.1:50055"
    default_timeout_seconds: float = Field(default=60, gt=0)
    load: LoadSettings = LoadSettings()
    keepalive_seconds: float = Field(default=5, ge=0.1, le=3600)
    connection_seconds: float = Field(default=30, ge=0.1, le=86_400)
    drain_seconds: float = Field(default=0, ge=0)
    grace_seconds: float = Field(default=10, ge=0)
    probe_address: str | None = None
    metrics_address: str | None = None
    tracing: TracingSettings | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning"] = "info"
    device: Device = "auto"
    inference_threads: int = Field(default=1, ge=1)
    int8: bool = True
    float16: bool = True
    image_workers: int | None = Field(default=None, ge=1)
    max_batch_size: int = Field(default=32, ge=1)
    mlflow_uri: str | None = None
    bundles: list[UserPath] = []
    assays: dict[str, AssaySettings] = {}
    patient_id_systems: dict[str, str] = {}
    fhir: FhirSettings | None = None
    dicomweb: ServerSettings | None = None
    organizations: dict[str, Servers] = {}
    gateway_tls: GatewayTls | None = None
    service_tls: ServiceTls | None = None
    oidc: OidcSettings | None = None
    web: WebSettings = WebSettings()
    token_file: UserPath | None = None
    actor: str | None = None
    database_url: SecretStr | None = None
    blob_url: str | None = Field(default=None, pattern=r"^s3://[^/]+")
    audit_key_file: UserPath | None = None
    retention_days: float | None = Field(default=None, gt=0, le=100_000)
    policy: list[PolicyRule] = []
    check_seconds: float = Field(default=45, gt=0)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.mode == "production" and self.bundles:
            raise ValueError("`bundles` is for local mode; use `oncopinion model register`")
        if self.database_url and not self.audit_key_file:
            raise ValueError("`database_url` needs `audit_key_file`, which all replicas share")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        given = env_settings() | init_settings()
        home = Path(given.get("home") or Path.home() / ".oncopinion").expanduser()
        return init_settings, env_settings, InitSettingsSource(settings_cls, _read_file(home))

    def address_of(self, service: str) -> str:
        return str(getattr(self, f"{service}_address"))

    def heavy_threads(self) -> int:
        return self.image_workers or usable_cores()

    def servers_of(self, organization: str) -> Servers:
        if not organization:
            return Servers(fhir=self.fhir, dicomweb=self.dicomweb)
        return self.organizations.get(organization, Servers())

    def apart(self, home: Path) -> Self:
        """The same settings, with all state in `home` and none shared with the site."""
        defaults = {name: type(self).model_fields[name].default for name in _OF_THE_SITE}
        return self.model_copy(update=defaults | {"home": home})

    def private_home(self) -> Path:
        """The folder of local state, made on first use and closed to other users."""
        home = self.home.expanduser().resolve()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return home


def _read_file(home: Path) -> dict[str, Any]:
    named = os.environ.get("ONCOPINION_CONFIG")
    path = Path(named) if named else home / "settings.toml"
    if not named and not path.exists():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"cannot read the settings in {path}: {error}") from None


def load_settings() -> Settings:
    known = {f"ONCOPINION_{name.upper()}" for name in (*Settings.model_fields, "config")}
    for name in map(str.upper, os.environ):
        # Kubernetes makes `NAME_PORT...` and `NAME_SERVICE_...` variables for every Service.
        if name.startswith("ONCOPINION_") and name not in known and not _KUBERNETES.search(name):
            raise ConfigurationError(f"{name} is not a setting; see docs/operations.md")
    try:
        return Settings()
    except ValidationError as error:
        raise ConfigurationError(f"invalid settings: {describe_invalid(error)}") from None
    except SettingsError as error:
        raise ConfigurationError(f"invalid settings: {error}") from None
