"""The hash-chained audit log. It holds keyed digests and no clinical content."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import orjson
import sqlalchemy as sql

from oncopinion.platform.errors import IntegrityError
from oncopinion.registry.audit.keys import Keys
from oncopinion.registry.storage.bulk import insert_rows
from oncopinion.registry.storage.tables import audit_log
from oncopinion.v1.audit_pb2 import AuditRecord
from oncopinion.v1.opinion_pb2 import AuditReceipt, ModelVersion
from oncopinion.v1.registry_pb2 import Caller

Entry = dict[str, Any]

FORMAT = 1
START = "0" * 64
HEAD = sql.select(audit_log).order_by(audit_log.c.sequence.desc()).limit(1)
# An entry begins with its time, at a fixed width, so that SQL can compare times as text.
ENTRY_TIME = sql.func.substr(audit_log.c.entry, len('{"time":"') + 1, 27)

_SHOWN = ("action", "actor", "organization", "opinion", "patients", "models", "method", "reason")


def link(previous: str, sequence: int, entry: str) -> str:
    return hashlib.sha256(f"{previous}\n{sequence}\n{entry}".encode()).hexdigest()


def span(first: int, last: int) -> str:
    return f"records {first} to {last}" if first < last else f"record {first}"


def time_text(time: datetime | None = None) -> str:
    moment = (time or datetime.now(UTC)).astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="microseconds") + "Z"


def event(action: str, caller: Caller, **details: object) -> Entry:
    fields = {"action": action, "actor": caller.actor, "organization": caller.organization}
    return {name: value for name, value in (fields | details).items() if value}


def named(models: Iterable[ModelVersion]) -> list[dict[str, str]]:
    return [{"name": m.name, "version": m.version, "digest": m.digest} for m in models]


def as_record(row: Any, entry: Entry) -> AuditRecord:
    return AuditRecord(
        receipt=AuditReceipt(sequence=row.sequence, hash=row.hash),
        time=datetime.fromisoformat(entry["time"]),  # type: ignore[arg-type]
        count=entry.get("count", 0),
        **{name: entry[name] for name in _SHOWN if name in entry},
    )


class AuditLog:
    def __init__(self, name: str, keys: Keys) -> None:
        self.name, self.keys = name, keys

    def append(self, connection: sql.Connection, events: Sequence[Entry]) -> list[AuditReceipt]:
        if not events:
            return []
        head = connection.execute(HEAD).first()
        sequence, previous = (head.sequence, head.hash) if head else (0, START)
        stamp = {"time": time_text(), "format": FORMAT}
        rows: list[dict[str, Any]] = []
        for one in events:
            sequence += 1
            entry = orjson.dumps(stamp | one).decode()
            previous, seal = link(previous, sequence, entry), self.keys.seal(sequence, entry)
            rows.append({"sequence": sequence, "entry": entry, "hash": previous, "seal": seal})
        insert_rows(connection, audit_log, rows)
        return [AuditReceipt(sequence=row["sequence"], hash=row["hash"]) for row in rows]

    def is_sealed(self, row: Any) -> bool:
        return bool(row.seal == self.keys.seal(row.sequence, row.entry))

    def opened(self, row: Any) -> Entry:
        """A row's entry, if it was written with the key."""
        if not self.is_sealed(row):
            raise IntegrityError(f"audit record {row.sequence} was changed or moved")
        entry: Entry = orjson.loads(row.entry)
        return entry
