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
from oncopinion.platform.blobs import BlobStore, digest_of
from oncopinion.platform.errors import IntegrityError
from oncopinion.platform.settings import describe_invalid

CARD, CHECKS, MLMODEL = "card.json", "checks.json", "MLmodel"
_KINDS: dict[str, type[Card]] = {"genomic": GenomicCard, "lesions": LesionCard}

Kind = TypeVar("Kind", bound=Card)


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            described = cls({CARD: (folder / CARD).read_bytes()})
            names = (*described.card.model_files, CHECKS, MLMODEL)
            return cls(described.files | {name: (folder / name).read_bytes() for name in names})
        except OSError as error:
            raise IntegrityError(f"{folder} is not a model bundle: {error}") from None

    @classmethod
    def fetch(cls, blobs: BlobStore, digest: str) -> Self:
        manifest = orjson.loads(blobs.get(digest))
        return cls({name: blobs.get(blob) for name, blob in manifest.items()})

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)

    def store(self, blobs: BlobStore) -> None:
        for content in (*self.files.values(), self._manifest):
            blobs.put(content)

    @cached_property
    def _manifest(self) -> bytes:
        digests = {name: digest_of(content) for name, content in self.files.items()}
        return orjson.dumps(digests, option=orjson.OPT_SORT_KEYS)

    @property
    def digest(self) -> str:
        return digest_of(self._manifest)

    @cached_property
    def card(self) -> Card:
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
