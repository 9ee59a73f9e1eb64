"""Finds records by reading the log itself: an index could be edited to hide one."""

from collections.abc import Callable
from datetime import UTC

import orjson
import sqlalchemy as sql

from oncopinion.platform import actions
from oncopinion.platform.auth import LOCAL_PREFIX
from oncopinion.platform.errors import InputError
from oncopinion.platform.subjects import opinion_id
from oncopinion.registry.audit.log import ENTRY_TIME, AuditLog, Entry, as_record, time_text
from oncopinion.registry.storage.tables import audit_log
from oncopinion.v1.audit_pb2 import SearchAuditRequest, SearchAuditResponse

PAGE = 1000

_LONGEST = 1000
_LAST_POSITION = (1 << 63) - 1

# A text that every match holds, for the database, and the exact test.
_Condition = tuple[str, Callable[[Entry], bool]]


def search_log(
    connection: sql.Connection, log: AuditLog, asked: SearchAuditRequest, organization: str
) -> SearchAuditResponse:
    """An empty `organization` finds the records of all."""
    if asked.ByteSize() > _LONGEST:
        raise InputError(f"a search is at most {_LONGEST:,} bytes")
    conditions = _conditions(asked, log)
    after = min(asked.after, _LAST_POSITION)
    query = sql.select(audit_log).where(audit_log.c.sequence > after)
    for text, _ in conditions:
        query = query.where(audit_log.c.entry.contains(text, autoescape=True))
    entry_time = ENTRY_TIME.collate("C") if connection.dialect.name == "postgresql" else ENTRY_TIME
    if asked.HasField("start_time"):
        query = query.where(entry_time >= time_text(asked.start_time.ToDatetime(UTC)))
    if asked.HasField("end_time"):
        query = query.where(entry_time < time_text(asked.end_time.ToDatetime(UTC)))
    found = SearchAuditResponse()
    ordered = query.order_by(audit_log.c.sequence).execution_options(yield_per=PAGE)
    with connection.execute(ordered) as rows:
        for row in rows:
            if not log.is_sealed(row):
                found.damaged.append(row.sequence)
                continue
            entry = orjson.loads(row.entry)
            visible = not organization or entry.get("organization", "") in ("", organization)
            if visible and all(test(entry) for _, test in conditions):
                if len(found.records) == PAGE:
                    found.next_after = found.records[-1].receipt.sequence
                    break
                found.records.append(as_record(row, entry))
    return found


def _conditions(asked: SearchAuditRequest, log: AuditLog) -> list[_Condition]:
    conditions: list[_Condition] = []
    if actor := asked.actor.strip():
        names = actor, LOCAL_PREFIX + actor
        conditions.append((_escaped(actor) + '"', lambda entry: entry["actor"] in names))
    if asked.opinion:
        name = opinion_id(asked.opinion)
        conditions.append((name, lambda entry: entry.get("opinion") == name))
    if asked.patient:
        pseudonym = log.keys.pseudonym(asked.patient)
        conditions.append((pseudonym, lambda entry: pseudonym in entry.get("patients", ())))
    if action := _tidy(asked.action):
        chosen = {known for known in actions.ALL if action in (known, known.partition(".")[0])}
        if not chosen:
            raise InputError(f"no such action; they are: {', '.join(actions.ALL)}")
        conditions.append((f'"action":"{action}', lambda entry: entry["action"] in chosen))
    if model := _tidy(asked.model):
        conditions.append(_of_model(*model.partition(":")[::2]))
    return conditions


def _of_model(name: str, rest: str) -> _Condition:
    def concerns(model: dict[str, str]) -> bool:
        if name == "sha256":
            return model["digest"].startswith(f"{name}:{rest}")
        return model["name"] == name and rest.removeprefix("v") in ("", model["version"])

    text = f"{name}:{rest}" if name == "sha256" else name
    return _escaped(text), lambda entry: any(map(concerns, entry.get("models", ())))


def _escaped(text: str) -> str:
    return orjson.dumps(text).decode()[1:-1]


def _tidy(text: str) -> str:
    return text.strip().lower()
