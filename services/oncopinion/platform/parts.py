"""Documents as the pieces of a stream."""

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import TypeVar

from oncopinion.platform.errors import EmptyDocumentError, InputError
from oncopinion.platform.limits import check_document_count, check_stream_size
from oncopinion.v1.case_pb2 import Document

Part = TypeVar("Part")

PART_BYTES = 2 << 20


def split(contents: Iterable[bytes]) -> Iterator[Document]:
    for content in contents:
        for start in range(0, len(content) or 1, PART_BYTES):
            yield Document(content=content[start : start + PART_BYTES], continues=start > 0)


class Joiner:
    def __init__(self) -> None:
        self._pieces: list[list[bytes]] = []
        self._size = 0

    def add(self, documents: Iterable[Document]) -> "Joiner":
        for document in documents:
            if not document.continues:
                self._pieces.append([])
                check_document_count(len(self._pieces))
            elif not self._pieces:
                raise InputError("the first document is marked as continuing another")
            if content := document.content:
                self._pieces[-1].append(content)
                self._size = check_stream_size(self._size + len(content))
        return self

    def contents(self) -> list[bytes]:
        """Lets go of each document's pieces as it joins them."""
        joined = [b"".join(self._pieces.pop()) for _ in range(len(self._pieces))]
        return joined[::-1]


async def first_part(parts: AsyncIterator[Part]) -> Part:
    async for part in parts:
        return part
    raise EmptyDocumentError("no document was sent")
