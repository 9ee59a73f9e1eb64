"""The hash-chained audit log. It holds keyed digests and no clinical content."""

import hashlib
import hmac
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sql

from oncopinion.platform.errors import IntegrityError
from oncopinion.platform.files import own_secret
from oncopinion.registry.database import audit_log, key_check, model_versions, opinions
from oncopinion.v1.opinion_pb2 import AuditReceipt
from oncopinion.v1.registry_pb2 import AuditReport

OPINION_GIVEN, OPINION_READ = "opinion.give", "opinion.read"
MODEL_DEPLOYED, MODEL_RETIRED = "model.deploy", "model.retire"

_START = "0" * 64
_HEAD = (
    sql.select(audit_log.c.sequence, audit_log.c.hash)
    .order_by(audit_log.c.sequence.desc())
    .limit(1)
)
# SQLite lets a tampered row hold any type.
STORED_CONTENT = sql.cast(opinions.c.content, sql.LargeBinary).label("content")
_INSERT = audit_log.insert()


def _link(previous: str, sequence: int, entry: str) -> str:
    return hashlib.sha256(f"{previous}\n{sequence}\n{entry}".encode()).hexdigest()


class AuditLog:
    def __init__(self, connection: sql.Connection, key_file: Path) -> None:
        """A log takes a new key only when it is new: under any other, it would not verify."""
        expected = connection.scalar(sql.select(key_check.c.digest))
        if expected and not key_file.exists():
            raise IntegrityError(f"{key_file} is missing; restore it from a backup")
        self._key = own_secret(key_file).encode()
        found = self.keyed_digest(b"key check")
        if not expected:
            connection.execute(key_check.insert().values(digest=found))
        elif found != expected:
            raise IntegrityError(f"{key_file} is not this log's key; restore it from a backup")

    def keyed_digest(self, content: bytes) -> str:
        """Without the key, a guess at a patient or an opinion cannot be checked against the log."""
        return hmac.digest(self._key, content, "sha256").hex()

    def append(
        self, connection: sql.Connection, events: Sequence[Mapping[str, object]]
    ) -> list[AuditReceipt]:
        sequence, previous = connection.execute(_HEAD).first() or (0, _START)
        now = datetime.now(UTC).isoformat()
        rows: list[dict[str, Any]] = []
        for event in events:
            sequence += 1
            entry = orjson.dumps({"time": now, **event}).decode()
            previous = _link(previous, sequence, entry)
            rows.append({"sequence": sequence, "entry": entry, "hash": previous})
        connection.execute(_INSERT, rows)
        return [AuditReceipt(sequence=row["sequence"], hash=row["hash"]) for row in rows]

    def verify(self, connection: sql.Connection) -> AuditReport:
        """Streams the log, so memory does not grow with it."""
        query = (
            sql.select(audit_log, opinions.c.id, STORED_CONTENT, *model_versions.c[1:])
            .select_from(audit_log.outerjoin(opinions).outerjoin(model_versions))
            .order_by(audit_log.c.sequence)
        )
        sequence, previous, fault = 0, _START, None
        for row in connection.execute(query.execution_options(yield_per=1000)):
            if fault := self._fault(row, sequence + 1, previous):
                break
            sequence, previous = row.sequence, row.hash
        for table in () if fault else (opinions, model_versions):
            position = table.c.sequence
            beyond = sql.select(sql.func.min(position)).where(~position.between(1, sequence))
            if (orphan := connection.scalar(beyond)) is not None:
                fault = f"record {orphan} is missing, but what it recorded is in `{table.name}`"
        if not sequence:
            fault = fault or "it is empty"
        head = AuditReceipt(sequence=sequence, hash=previous) if sequence else None
        return AuditReport(intact=fault is None, head=head, fault=fault or "")

    def _fault(self, row: Any, expected: int, previous: str) -> str | None:
        if row.sequence != expected:
            return f"record {expected} is missing"
        if _link(previous, expected, row.entry) != row.hash:
            return f"record {expected} was changed or moved"
        event = orjson.loads(row.entry)
        stored = row.id and (row.id, self.keyed_digest(row.content))
        given = event["action"] == OPINION_GIVEN
        if stored != ((event["opinion"], event["content"]) if given else None):
            return f"the opinion of record {expected} was changed or removed"
        model = {"name": row.name, "version": row.version, "digest": row.digest}
        changed = row.digest and (MODEL_RETIRED if row.retired else MODEL_DEPLOYED, model)
        if changed != ((event["action"], event["model"]) if "model" in event else None):
            return f"the model version of record {expected} was changed or removed"
        return None
