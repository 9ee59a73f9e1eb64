"""Finds records by reading the log itself: an index could be edited to hide one."""

from collections.abc import Callable
from datetime import UTC

import orjson
import sqlalchemy as sql

from oncopinion.platform import actions
from oncopinion.platform.errors import InputError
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
            entry = log.opened(row)
            visible = not organization or entry.get("organization", "") in ("", organization)
            if visible and all(test(entry) for _, test in conditions):
                if len(found.records) == PAGE:
                    found.next_after = found.records[-1].receipt.sequence
                    break
                found.records.append(as_record(row, entry))
    return found


def _conditions(asked: SearchAuditRequest, log: AuditLog) -> list[_Condition]:
    conditions = [
        _equals(field, value)
        for field, value in (("actor", asked.actor.strip()), ("opinion", _tidy(asked.opinion)))
        if value
    ]
    if asked.patient:
        pseudonym = log.keys.pseudonym(asked.patient)
        conditions.append((pseudonym, lambda entry: pseudonym in entry.get("patients", ())))
    if action := _tidy(asked.action):
        chosen = {known for known in actions.ALL if action in (known, known.partition(".")[0])}
        if not chosen:
            raise InputError(f"no such action; they are: {', '.join(actions.ALL)}")
        conditions.append((f'"action":"{action}', lambda entry: entry["action"] in chosen))
    if model := _tidy(asked.model):
        name, _, version = model.partition(":")
        wanted = {"digest": model} if name == "sha256" else {"name": name, "version": version}
        stated = {field: value for field, value in wanted.items() if value}

        def concerns(entry: Entry) -> bool:
            return any(stated.items() <= one.items() for one in entry.get("models", ()))

        conditions.append((_fragment(stated), concerns))
    return conditions


def _equals(field: str, value: str) -> _Condition:
    return _fragment({field: value}), lambda entry: entry.get(field) == value


def _fragment(fields: dict[str, str]) -> str:
    return orjson.dumps(fields).decode()[1:-1]


def _tidy(text: str) -> str:
    return text.strip().lower()
