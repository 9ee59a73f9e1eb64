"""What people say of opinions. Its record holds a keyed digest, and none of the words."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sql

from oncopinion.platform import actions
from oncopinion.platform.errors import InputError, IntegrityError
from oncopinion.registry.audit.log import AuditLog
from oncopinion.registry.storage.tables import audit_log, feedback, opinions
from oncopinion.v1.opinion_pb2 import VERDICT_DISAGREE, VERDICT_DISMISS, Feedback, Verdict

_LONGEST = {"reason": 2000, "confirmed_diagnosis": 200, "meeting": 100}
FEEDBACK_CONTENT = sql.cast(feedback.c.content, sql.LargeBinary).label("content")
_OF_ONE = (
    sql.select(audit_log, FEEDBACK_CONTENT)
    .join(feedback, feedback.c.sequence == audit_log.c.sequence)
    .where(feedback.c.opinion == sql.bindparam("position"))
    .order_by(audit_log.c.sequence)
)


def checked(given: Feedback) -> Feedback:
    tidy = Feedback(verdict=given.verdict)
    for name, longest in _LONGEST.items():
        text = (
            getattr(given, name).strip()
            if name == "reason"
            else " ".join(getattr(given, name).split())
        )
        if len(text) > longest:
            raise InputError(f"the {name.replace('_', ' ')} is over {longest:,} characters")
        if text or (name == "meeting" and given.HasField("meeting")):
            setattr(tidy, name, text)
    if tidy.verdict not in Verdict.values() or not tidy.ByteSize():
        raise InputError("give a verdict, a reason, a confirmed diagnosis or a meeting")
    if tidy.verdict == VERDICT_DISAGREE and not tidy.reason:
        raise InputError("to disagree, give a reason")
    return tidy


def latest(given: Sequence[Feedback]) -> Feedback:
    merged = Feedback()
    for one in given:
        verdict = merged.verdict
        merged.MergeFrom(one)
        if verdict and one.verdict == VERDICT_DISMISS:  # Closing a card takes back no view.
            merged.verdict = verdict
    merged.ClearField("reason")
    return merged


def feedback_on(
    connection: sql.Connection, log: AuditLog, position: int, name: str
) -> Iterator[Feedback]:
    for row in connection.execute(_OF_ONE, {"position": position}).all():
        yield as_recorded(log, row, name)


def as_recorded(log: AuditLog, row: Any, name: str | None) -> Feedback:
    """`row` is an audit record with its feedback's content, and `name` the opinion's id."""
    entry = log.opened(row)
    if (entry.get("opinion"), entry.get("feedback")) != (name, log.keys.digest(row.content)):
        raise IntegrityError(f"the feedback does not match audit record {row.sequence}")
    one = Feedback.FromString(row.content)
    one.time.FromDatetime(datetime.fromisoformat(entry["time"]))
    return one


def with_confirmed_diagnosis(connection: sql.Connection, positions: Sequence[int]) -> set[int]:
    query = sql.select(feedback.c.opinion, FEEDBACK_CONTENT).where(
        feedback.c.opinion.in_(positions)
    )
    rows = connection.execute(query)
    return {row.opinion for row in rows if Feedback.FromString(row.content).confirmed_diagnosis}


def first_changed_feedback(connection: sql.Connection, log: AuditLog) -> int | None:
    judging = audit_log.c.entry.contains(f'"action":"{actions.OPINION_JUDGED}"')
    query = (
        sql.select(audit_log.c.sequence, audit_log.c.entry, FEEDBACK_CONTENT, opinions.c.id)
        .outerjoin_from(audit_log, feedback, feedback.c.sequence == audit_log.c.sequence)
        .outerjoin(opinions, opinions.c.sequence == feedback.c.opinion)
        .where(judging)
        .order_by(audit_log.c.sequence)
    )
    with connection.execute(query.execution_options(yield_per=100)) as rows:
        for sequence, text, content, name in rows:
            entry = orjson.loads(text)
            if content is None:
                erasure = sql.select(opinions.c.erasure).where(opinions.c.id == entry["opinion"])
                if not connection.scalar(erasure):
                    return int(sequence)
            elif (name, log.keys.digest(content)) != (entry["opinion"], entry["feedback"]):
                return int(sequence)
    return None
