"""A version's latest patients and outcomes, read afresh each time, so that erasure reaches them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sql

from oncopinion.platform import actions
from oncopinion.platform.errors import IntegrityError
from oncopinion.platform.failed_models import has_failed
from oncopinion.registry.audit.log import AuditLog, Entry, time_text
from oncopinion.registry.cases.feedback import FEEDBACK_CONTENT, as_recorded
from oncopinion.registry.cases.patients import identities
from oncopinion.registry.cases.supersession import supersession
from oncopinion.registry.opinions import WITH_RECORDS
from oncopinion.registry.storage.tables import audit_log, feedback, opinions
from oncopinion.v1.opinion_pb2 import Assessment, Opinion

DRIFT_DAYS, OUTCOME_DAYS = 90, 365

# They bound the work, however much is stored.
_SEARCHED_RECORDS, _OPENED_RECORDS, _READ_FOR_EACH_PATIENT = 500_000, 50_000, 4
_AT_ONCE = 200

_LAST = sql.select(sql.func.max(audit_log.c.sequence))
_BY_ID = WITH_RECORDS.where(opinions.c.id == sql.bindparam("id"))


class Answered(NamedTuple):
    opinion: Opinion
    assessment: Assessment
    organization: str


class Patients:
    """Two organizations may give one name to different people."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str]] = set()

    def is_new(self, one: Answered) -> bool:
        case = one.opinion.case
        names = {(one.organization, name) for name in identities(case, surest=True)}
        new = self._seen.isdisjoint(names)
        self._seen |= names
        return new


class Windows:
    """An empty `organization` stands for all. What does not match the log is left out."""

    def __init__(
        self, connection: sql.Connection, log: AuditLog, digest: str, organization: str
    ) -> None:
        self._connection, self._log = connection, log
        self._digest, self._organization = digest, organization
        self.damaged: set[int] = set()

    def latest(self, most: int) -> Iterator[Answered]:
        """Each patient's latest opinion that stands, newest first."""
        patients, read = Patients(), islice(self._given(), most * _READ_FOR_EACH_PATIENT)
        return islice((one for one in read if one and patients.is_new(one)), most)

    def confirmed(self, most: int) -> Iterator[tuple[Answered, str]]:
        """Each patient's latest confirmed diagnosis, with the opinion that stands for theirs."""
        patients, read = Patients(), islice(self._confirmations(), most * _READ_FOR_EACH_PATIENT)
        return ((one, text) for one, text in read if one and patients.is_new(one))

    def _given(self) -> Iterator[Answered | None]:
        first = (self._connection.scalar(_LAST) or 0) - _SEARCHED_RECORDS
        query = sql.select(audit_log).where(
            audit_log.c.sequence > first,
            audit_log.c.entry.contains(f'"action":"{actions.OPINION_GIVEN}"'),
        )
        # A probe that asks about one patient all day must not use up the opinions read.
        counted: set[tuple[str, ...]] = set()
        for _, entry in self._records(query.order_by(audit_log.c.sequence.desc()), DRIFT_DAYS):
            whose = entry.get("organization", ""), *entry.get("patients", ())
            if whose in counted:
                continue
            one = self._stored(entry["opinion"])
            stands = one and not one.opinion.superseded_by
            if stands and entry.get("patients"):
                counted.add(whose)
            yield one if stands else None

    def _confirmations(self) -> Iterator[tuple[Answered | None, str]]:
        newest = sql.select(feedback.c.sequence).order_by(feedback.c.sequence.desc())
        first = self._connection.scalar(newest.offset(_OPENED_RECORDS).limit(1)) or 0
        query = (
            sql.select(audit_log, FEEDBACK_CONTENT)
            .join(feedback, feedback.c.sequence == audit_log.c.sequence)
            .where(feedback.c.sequence > first)
        )
        for row, entry in self._records(query.order_by(feedback.c.sequence.desc()), OUTCOME_DAYS):
            try:
                diagnosis = as_recorded(self._log, row, entry.get("opinion")).confirmed_diagnosis
            except IntegrityError:
                self.damaged.add(row.sequence)
                continue
            if diagnosis:
                one = self._stored(entry["opinion"])
                amended = one and one.opinion.superseded_by
                yield self._stored(amended) if amended else one, diagnosis

    def _records(self, query: sql.Select[Any], days: int) -> Iterator[tuple[Any, Entry]]:
        since = time_text(datetime.now(UTC) - timedelta(days))
        query = query.where(audit_log.c.entry.contains(self._digest))
        if self._organization:
            stated = f'"organization":{orjson.dumps(self._organization).decode()}'
            query = query.where(audit_log.c.entry.contains(stated, autoescape=True))
        query = query.limit(_OPENED_RECORDS).execution_options(yield_per=_AT_ONCE)
        with self._connection.execute(query) as rows:
            for row in rows:
                if not (entry := self._opened(row)):
                    continue
                if entry["time"] < since:
                    return
                if self._organization in ("", entry.get("organization")):
                    yield row, entry

    def _stored(self, name: str) -> Answered | None:
        """None if it is erased or damaged, is another version's, or the model failed."""
        row = self._connection.execute(_BY_ID, {"id": name}).first()
        if not row or row.content is None or not (given := self._opened(row)):
            return None
        if (given.get("opinion"), given.get("content")) != (
            name,
            self._log.keys.digest(row.content),
        ):
            self.damaged.add(row.sequence)
            return None
        opinion = Opinion.FromString(row.content)
        if opinion.case.reports:
            standing = supersession(self._connection, [row.sequence])
            opinion.MergeFrom(standing.get(row.sequence, Opinion()))
        ran = (one for one in opinion.assessments if not has_failed(one))
        its = (one for one in ran if one.model.digest == self._digest)
        return next((Answered(opinion, one, given.get("organization", "")) for one in its), None)

    def _opened(self, row: Any) -> Entry | None:
        with suppress(IntegrityError):
            return self._log.opened(row)
        self.damaged.add(row.sequence)
        return None
