"""The client of model versions and the audit log."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oncopinion.client.connection import Connection
from oncopinion.platform.errors import IntegrityError
from oncopinion.v1.audit_pb2 import AuditRecord, SearchAuditRequest
from oncopinion.v1.models_pb2 import Change, ListOpinionsRequest, RegisterVersionRequest
from oncopinion.v1.opinion_pb2 import ModelVersion

if TYPE_CHECKING:
    from oncopinion.hosting import Purpose


class Governance(Connection):
    """In process it loads no model, so it also works when one cannot be loaded."""

    _purpose: "Purpose" = "govern"

    def register(self, folder: Path | str) -> Change:
        from oncopinion.bundle.files import Bundle

        change: Change = self.call(
            RegisterVersionRequest(files=Bundle.read(Path(folder)).files)
        ).change
        return change

    def opinions_of(self, name: str, version: str) -> Iterator[AuditRecord]:
        request = ListOpinionsRequest(model=ModelVersion(name=name, version=version))
        return (record for page in self._pages(request) for record in page.opinions)

    def search(self, request: SearchAuditRequest) -> Iterator[AuditRecord]:
        """If some are damaged, it raises `IntegrityError` after the others."""
        damaged: set[int] = set()
        for page in self._pages(request):
            yield from page.records
            damaged.update(page.damaged)
        if damaged:
            raise IntegrityError(
                f"{len(damaged)} record(s) were changed, from record {min(damaged)}"
            )

    def _pages(self, first: ListOpinionsRequest | SearchAuditRequest) -> Iterator[Any]:
        request = type(first).FromString(first.SerializeToString())
        while True:
            yield (page := self.call(request))
            if not page.next_after:
                return
            request.after = page.next_after


class Auditor(Governance):
    """In process it takes none of the steps of start-up, which would add to the log."""

    _purpose: "Purpose" = "audit"
