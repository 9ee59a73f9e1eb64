"""Checks the log, and all that is stored under its records, in constant memory."""

from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sql

from oncopinion.platform import actions
from oncopinion.registry.audit.checkpoints import why_foreign
from oncopinion.registry.audit.log import START, AuditLog, Entry, link, span
from oncopinion.registry.cases.feedback import first_changed_feedback
from oncopinion.registry.storage.tables import (
    STORED_CONTENT,
    audit_log,
    model_steps,
    opinion_pixels,
    opinions,
)
from oncopinion.v1.audit_pb2 import AuditReport, Checkpoint
from oncopinion.v1.opinion_pb2 import AuditReceipt

_erasures = audit_log.alias()
_ERASURE = sql.select(_erasures.c.entry).where(_erasures.c.sequence == opinions.c.erasure)
_PIXELS = sql.select(sql.func.aggregate_strings(opinion_pixels.c.digest, ",")).where(
    opinion_pixels.c.opinion == opinions.c.sequence
)
_ROWS = (
    sql.select(
        audit_log,
        model_steps.c.sequence,
        opinions.c.id,
        opinions.c.request,
        STORED_CONTENT,
        sql.case((opinions.c.erasure.is_not(None), _ERASURE.scalar_subquery())),
        sql.case((opinions.c.id.is_not(None), _PIXELS.scalar_subquery())),
    )
    .outerjoin(opinions, opinions.c.sequence == audit_log.c.sequence)
    .outerjoin(model_steps)
    .order_by(audit_log.c.sequence)
    .execution_options(yield_per=100)
)


class _Fault(Exception):  # noqa: N818
    pass


def verify_log(
    connection: sql.Connection, log: AuditLog, checkpoints: Sequence[Checkpoint] = ()
) -> AuditReport:
    walk = _Walk(log)
    try:
        walk.along(connection, checkpoints)
        fault = ""
    except _Fault as found:
        fault = str(found)
    head = AuditReceipt(sequence=walk.sequence, hash=walk.hash) if walk.sequence else None
    return AuditReport(intact=not fault, head=head, fault=fault)


class _Walk:
    def __init__(self, log: AuditLog) -> None:
        self._log = log
        self.sequence, self.hash = 0, START
        self._vouched_for = self._unanswered_erasures = 0
        self._restores: list[tuple[int, str]] = []

    def along(self, connection: sql.Connection, checkpoints: Sequence[Checkpoint]) -> None:
        for checkpoint in checkpoints:
            if problem := why_foreign(checkpoint, self._log):
                raise _Fault(problem)
        ahead = sorted(checkpoints, key=lambda checkpoint: -checkpoint.sequence)
        with connection.execute(_ROWS) as rows:
            for row in rows:
                self._step(*row)
                while ahead and ahead[-1].sequence == self.sequence:
                    self._compare(ahead.pop())
        for table in (opinions, model_steps):
            position = table.c.sequence
            beyond = sql.select(sql.func.min(position)).where(~position.between(1, self.sequence))
            if (orphan := connection.scalar(beyond)) is not None:
                raise _Fault(f"record {orphan} is missing, but `{table.name}` has its row")
        if changed := first_changed_feedback(connection, self._log):
            raise _Fault(f"the feedback of record {changed} was changed or removed")
        if self._unanswered_erasures:
            erasing = audit_log.c.entry.contains(f'"action":"{actions.OPINION_ERASED}"')
            undone = (
                sql.select(audit_log.c.sequence)
                .where(erasing)
                .except_(sql.select(opinions.c.erasure))
            )
            raise _Fault(f"the opinion that record {connection.scalar(undone)} erased is back")
        if ahead:
            missing = f"it lacks {span(self.sequence + 1, ahead[0].sequence)}"
            raise _Fault(self._lost_in_a_restore(ahead[0]) or f"{missing}: the log was truncated")
        if not self.sequence:
            raise _Fault("it is empty")

    def _step(
        self, sequence: int, text: str, its_hash: str, seal: str, step: int | None, *opinion: Any
    ) -> None:
        expected = self.sequence + 1
        if sequence != expected:
            raise _Fault(f"record {expected} is missing")
        if (
            link(self.hash, sequence, text) != its_hash
            or self._log.keys.seal(sequence, text) != seal
        ):
            raise _Fault(f"record {sequence} was changed or moved")
        entry = orjson.loads(text)
        if not self._holds(entry, *opinion):
            raise _Fault(f"the opinion of record {sequence} was changed or removed")
        if ("step" in entry) != (step is not None):
            raise _Fault(f"the row of record {sequence} in `model_steps` was added or removed")
        if entry["action"] == actions.BACKUP_RESTORED:
            self._restores.append((sequence, entry["time"]))
        self._unanswered_erasures += entry["action"] == actions.OPINION_ERASED
        self.sequence, self.hash = sequence, its_hash

    def _holds(
        self,
        entry: Entry,
        name: str | None,
        request: str | None,
        content: Any,
        erasure: Any,
        pixels: str | None,
    ) -> bool:
        if entry["action"] != actions.OPINION_GIVEN:
            return name is None
        freed = erasure is not None and entry.get("reusable")
        if (name, request) != (entry["opinion"], None if freed else entry.get("request")):
            return False
        if erasure is None:
            keys, images = self._log.keys, pixels.split(",") if pixels else ()
            found = content is not None and keys.digest(content), keys.digest_of_set(images)
            return found == (entry["content"], entry.get("pixels"))
        self._unanswered_erasures -= 1
        # That record's own turn comes later, and shows whether it is true.
        marks = (f'"action":"{actions.OPINION_ERASED}"', f'"opinion":"{name}"')
        return content is None and all(mark in str(erasure) for mark in marks)

    def _compare(self, checkpoint: Checkpoint) -> None:
        if checkpoint.hash != self.hash:
            raise _Fault(
                self._lost_in_a_restore(checkpoint)
                or f"record {self.sequence} is not the one that was signed at {checkpoint.time}: "
                f"the log was rewritten between records {self._vouched_for + 1} and {self.sequence}"
            )
        self._vouched_for = self.sequence

    def _lost_in_a_restore(self, checkpoint: Checkpoint) -> str | None:
        for sequence, time in self._restores:
            if checkpoint.time < time and self._vouched_for < sequence <= checkpoint.sequence:
                return (
                    f"the restore of {time}, which is record {sequence}, lost the former "
                    f"{span(sequence, checkpoint.sequence)}"
                )
        return None
