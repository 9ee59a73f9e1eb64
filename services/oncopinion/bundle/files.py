"""A bundle's files, and the digest that names them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import orjson
from pydantic import ValidationError

from oncopinion.bundle.card import Card
from oncopinion.bundle.genomic.card import GenomicCard
from oncopinion.bundle.lesions.card import LesionCard
from oncopinion.bundle.omics.card import OmicsCard
from oncopinion.platform.blobs import BlobStore, digest_of
from oncopinion.platform.errors import IntegrityError
from oncopinion.platform.limits import MAX_REQUEST_BYTES
from oncopinion.platform.sections import describe_invalid

CARD, CHECKS, MLMODEL = "card.json", "checks.json", "MLmodel"
_CARD_BYTES = 16 << 20
_KINDS: dict[str, type[Card]] = {"genomic": GenomicCard, "lesions": LesionCard, "omics": OmicsCard}

Kind = TypeVar("Kind", bound=Card)


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]

    @classmethod
    def read(cls, folder: Path, *, trusted: bool = False) -> Self:
        def content(name: str) -> bytes:
            path = (folder / name).resolve(strict=True)
            if not (path.is_file() and (trusted or path.is_relative_to(folder.resolve()))):
                raise IntegrityError(f"{name} is not a plain file within {folder}")
            if path.stat().st_size > MAX_REQUEST_BYTES:
                raise IntegrityError(f"{name} is over {MAX_REQUEST_BYTES >> 20} MiB")
            return path.read_bytes()

        try:
            described = cls({CARD: content(CARD)})
            others = (name for name in described._names() if name != CARD)
            return cls(described.files | {name: content(name) for name in others})
        except (OSError, RuntimeError) as error:
            raise IntegrityError(f"{folder} is not a model bundle: {error}") from None

    @classmethod
    def fetch(cls, blobs: BlobStore, digest: str) -> Self:
        manifest = orjson.loads(blobs.get(digest))
        return cls({name: blobs.get(blob) for name, blob in manifest.items()})

    @classmethod
    def fetch_card(cls, blobs: BlobStore, digest: str) -> Card:
        return cls({CARD: blobs.get(orjson.loads(blobs.get(digest))[CARD])}).card

    def check_names(self) -> None:
        if self.files.keys() != set(names := self._names()):
            raise IntegrityError(f"its files must be exactly: {', '.join(names)}")

    def name_if_valid(self) -> str:
        try:
            return self.card.name
        except IntegrityError:
            return ""

    def _names(self) -> tuple[str, ...]:
        return CARD, *self.card.model_files, CHECKS, MLMODEL

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)

    def store(self, blobs: BlobStore) -> None:
        """It also repairs a damaged copy."""
        for content in (*self.files.values(), self._manifest):
            blobs.mend(content)

    @cached_property
    def _manifest(self) -> bytes:
        digests = {name: digest_of(content) for name, content in self.files.items()}
        return orjson.dumps(digests, option=orjson.OPT_SORT_KEYS)

    @property
    def digest(self) -> str:
        return digest_of(self._manifest)

    @cached_property
    def card(self) -> Card:
        if len(self.files.get(CARD, b"")) > _CARD_BYTES:
            raise IntegrityError(f"the model card is over {_CARD_BYTES >> 20} MiB")
        try:
            content = orjson.loads(self.files[CARD])
            return _KINDS[content.get("kind", "genomic")].model_validate(content)
        except ValidationError as error:
            raise IntegrityError(f"the model card is invalid: {describe_invalid(error)}") from None
        except (ValueError, LookupError, AttributeError, TypeError):
            raise IntegrityError("the model card is not JSON of a known kind") from None

    def card_of(self, kind: type[Kind]) -> Kind:
        if not isinstance(self.card, kind):
            raise IntegrityError(f"{self.card.name} is another kind of model")
        return self.card
