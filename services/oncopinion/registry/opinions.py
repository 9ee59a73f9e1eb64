"""Stored opinions. Each write and each read commits with its audit record."""

from collections.abc import Sequence

import orjson
import sqlalchemy as sql

from oncopinion.platform.errors import IntegrityError, NotFoundError
from oncopinion.registry.audit import OPINION_GIVEN, OPINION_READ, STORED_CONTENT, AuditLog
from oncopinion.registry.database import Database, audit_log, opinions
from oncopinion.v1.opinion_pb2 import AuditReceipt, Opinion
from oncopinion.v1.registry_pb2 import OpinionRecord

_INSERT = opinions.insert()


class OpinionStore:
    def __init__(self, database: Database, log: AuditLog) -> None:
        self._database = database
        self._log = log

    def record(self, records: Sequence[OpinionRecord]) -> list[AuditReceipt]:
        if not records:
            return []
        contents = [record.opinion.SerializeToString() for record in records]
        events = [
            self._event(OPINION_GIVEN, record.actor, record.opinion, content)
            for record, content in zip(records, contents, strict=True)
        ]
        with self._database.writing() as connection:
            receipts = self._log.append(connection, events)
            connection.execute(
                _INSERT,
                [
                    {"sequence": receipt.sequence, "id": record.opinion.id, "content": content}
                    for receipt, record, content in zip(receipts, records, contents, strict=True)
                ],
            )
        return receipts

    def read(self, opinion_id: str, actor: str) -> Opinion:
        query = sql.select(STORED_CONTENT, audit_log).join_from(opinions, audit_log)
        with self._database.writing() as connection:
            row = connection.execute(query.where(opinions.c.id == opinion_id)).first()
            if row is None:
                raise NotFoundError("no opinion has that id")
            given = orjson.loads(row.entry)
            if (given.get("opinion"), given.get("content")) != (
                opinion_id,
                self._log.keyed_digest(row.content),
            ):
                raise IntegrityError(f"the opinion does not match audit record {row.sequence}")
            opinion = Opinion.FromString(row.content)
            self._log.append(connection, [self._event(OPINION_READ, actor, opinion, row.content)])
        opinion.audit.CopyFrom(AuditReceipt(sequence=row.sequence, hash=row.hash))
        return opinion

    def _event(
        self, action: str, actor: str, opinion: Opinion, content: bytes
    ) -> dict[str, object]:
        patient = opinion.case.patient
        names = filter(None, (patient.id, *patient.identifiers))
        return {
            "action": action,
            "actor": actor,
            "opinion": opinion.id,
            "content": self._log.keyed_digest(content),
            "patient": [self._log.keyed_digest(name.encode()) for name in names],
            "models": [assessment.model.digest for assessment in opinion.assessments],
        }
