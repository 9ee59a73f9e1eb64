"""Settings, from `ONCOPINION_*` variables and a TOML file. Variables win."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from oncopinion.platform.errors import ConfigurationError

Device = Literal["auto", "cpu", "cuda"]

_KUBERNETES = re.compile("_PORT|_SERVICE_")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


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
    ca_file: Path | None = None
    allow_http: bool = False
    authorization_file: Path | None = None  # Holds the header's value, and is read at each fetch.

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
    key_file: Path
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


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ONCOPINION_", env_ignore_empty=True, extra="forbid", frozen=True
    )

    home: Path = Field(default_factory=lambda: Path.home() / ".oncopinion")
    gateway_address: str = "127.0.0.1:50051"
    intake_address: str = "127.0.0.1:50052"
    inference_address: str = "127.0.0.1:50053"
    explanation_address: str = "127.0.0.1:50054"
    registry_address: str = "127.0.0.1:50055"
    default_timeout_seconds: float = Field(default=60, gt=0)
    device: Device = "auto"
    inference_threads: int = Field(default=1, ge=1)
    int8: bool = True
    image_workers: int = Field(default=2, ge=1)
    max_batch_size: int = Field(default=32, ge=1)
    mlflow_uri: str | None = None
    bundles: list[Path] = []
    assays: dict[str, AssaySettings] = {}
    patient_id_systems: dict[str, str] = {}
    fhir: FhirSettings | None = None
    dicomweb: ServerSettings | None = None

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


def describe_invalid(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())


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
