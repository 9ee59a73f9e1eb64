"""An opinion on an amended laboratory report takes the place of those on its earlier issues."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
import sqlalchemy as sql

from oncopinion.platform.fhir import AMENDED
from oncopinion.registry.audit.keys import Keys
from oncopinion.registry.storage.tables import NOT_FINAL, lab_reports, opinions
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.opinion_pb2 import Opinion

_UNFINISHED, _FINAL, _AMENDED = "012"
_STAGES = {"partial": _UNFINISHED, "preliminary": _UNFINISHED} | dict.fromkeys(AMENDED, _AMENDED)
_MOST_NAMES, _LISTED = 8, 20

_REISSUED = sql.select(lab_reports.c.name).where(
    lab_reports.c.name.in_(sql.bindparam("names", expanding=True)), NOT_FINAL
)
_own, _other = lab_reports.alias(), lab_reports.alias()


def issue_rows(case: Case, organization: str, keys: Keys) -> list[dict[str, str]]:
    if not case.reports:
        return []
    # As with reports, an export may give every patient the same id.
    patients = case.patient.identifiers[:_MOST_NAMES] or [case.patient.id] * bool(case.patient.id)
    issues = {
        keys.digest(orjson.dumps([organization, patient, name]))[:32]: _STAGES.get(
            report.status, _FINAL
        )
        + report.order
        for report in case.reports[:_MOST_NAMES]
        for name in report.names[:_MOST_NAMES]
        for patient in patients
    }
    return [{"name": name, "issue": issue} for name, issue in issues.items()]


def _later(new: sql.FromClause, old: sql.FromClause) -> sql.ColumnElement[bool]:
    """Two final issues may be two systems' reports of one name, so neither replaces the other."""
    stage = sql.func.substr(new.c.issue, 1, 1)
    amended_again = new.c.issue > old.c.issue
    return (stage > sql.func.substr(old.c.issue, 1, 1)) | ((stage == _AMENDED) & amended_again)


_RELATED = (
    sql.select(
        _own.c.opinion, _later(_other, _own), opinions.c.id, _other.c.issue, _other.c.opinion
    )
    .join_from(_own, _other, _own.c.name == _other.c.name)
    .join(opinions, opinions.c.sequence == _other.c.opinion)
    .where(_own.c.opinion.in_(sql.bindparam("positions", expanding=True)))
)
# Each range is read from the index, however often the same issue was asked about.
_STAGE = sql.func.substr(_own.c.issue, 1, 1)
_LATER = _RELATED.where(
    _other.c.issue >= sql.case((_STAGE == _UNFINISHED, _FINAL), else_=_AMENDED),
    _later(_other, _own),
)
_EARLIER = _RELATED.where(
    _other.c.issue < sql.case((_STAGE == _AMENDED, "3"), else_=_STAGE), _later(_own, _other)
)


def reissued(connection: sql.Connection, rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """The few opinions among these rows whose report has any issue that is not final."""
    names = {"names": [row["name"] for row in rows]}
    found = set(connection.scalars(_REISSUED, names)) if rows else set()
    return list({row["opinion"] for row in rows if row["name"] in found})


def supersession(connection: sql.Connection, positions: Sequence[int]) -> dict[int, Opinion]:
    """The fields to add to those of the opinions that supersede another, or are superseded."""
    found: defaultdict[int, Opinion] = defaultdict(Opinion)
    for query in (_LATER, _EARLIER) if positions else ():
        rows = connection.execute(query, {"positions": positions}).all()
        for position, is_later, name, *_ in sorted(
            set(rows), key=lambda row: row[3:], reverse=True
        ):
            opinion = found[position]
            if not is_later and len(opinion.supersedes) < _LISTED:
                opinion.supersedes.append(name)
            elif is_later and not opinion.superseded_by:
                opinion.superseded_by = name
                opinion.warnings.append(
                    f"SUPERSEDED: the laboratory has amended its report. See opinion {name}."
                )
    return found
