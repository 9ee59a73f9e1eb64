"""Stored opinions. Each write and each read commits with its audit record."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sql

from oncopinion.platform import actions, errors
from oncopinion.platform.subjects import names_of, opinion_id
from oncopinion.registry.audit.log import Entry, event, named
from oncopinion.registry.cases.feedback import feedback_on
from oncopinion.registry.cases.supersession import issue_rows, reissued, supersession
from oncopinion.registry.models.catalog import Catalog
from oncopinion.registry.storage.bulk import insert_rows
from oncopinion.registry.storage.tables import (
    STORED_CONTENT,
    audit_log,
    embeddings,
    lab_reports,
    opinion_pixels,
    opinions,
)
from oncopinion.registry.store import Store
from oncopinion.v1 import registry_pb2 as pb
from oncopinion.v1.opinion_pb2 import AuditReceipt, Opinion

WITH_RECORDS = sql.select(audit_log, STORED_CONTENT).join_from(
    opinions, audit_log, opinions.c.sequence == audit_log.c.sequence
)

_WRITTEN = opinions, opinion_pixels, embeddings, lab_reports
_TAKEN = sql.select(opinions.c.request).where(
    opinions.c.request.in_(sql.bindparam("keys", expanding=True))
)
_NOT_FOUND = "no opinion has that id"


class _New(NamedTuple):
    record: pb.OpinionRecord
    content: bytes
    entry: Entry
    result: pb.RecordResult


def about(given: Entry) -> Entry:
    """What a later record repeats of the one with which an opinion was given."""
    return {name: given.get(name) for name in ("organization", "opinion", "patients", "models")}


class OpinionStore:
    def __init__(self, store: Store) -> None:
        self._store, self._log = store, store.log

    def record(self, records: Sequence[pb.OpinionRecord]) -> pb.RecordOpinionsResponse:
        response = pb.RecordOpinionsResponse()
        items = [self._prepared(record, response.results.add()) for record in records]
        keys = [item.entry["request"] for item in items if "request" in item.entry]
        with self._store.database.writing() as connection:
            catalog = self._store.catalog_in(connection)
            taken = set(connection.scalars(_TAKEN, {"keys": keys})) if keys else set()
            fresh, repeated = [], []
            for item in items:
                if "request" in item.entry and item.entry["request"] in taken:
                    repeated.append(item)
                elif all(catalog.may_answer(model["digest"]) for model in item.entry["models"]):
                    fresh.append(item)
                    taken.add(item.entry.get("request"))
                else:
                    item.result.stale = True
            self._insert(connection, fresh, catalog)
            for record, _, _, result in repeated:
                found = self._repeat(connection, record.request, record.caller)
                if isinstance(found, Opinion):
                    result.earlier.CopyFrom(found)
                else:
                    result.failure.CopyFrom(errors.to_failure(found or errors.InternalError()))
        return response

    def read(self, request: pb.ReadOpinionRequest, caller: pb.Caller) -> Opinion | None:
        with self._store.database.writing() as connection:
            if request.HasField("request"):
                found = self._repeat(connection, request.request, caller)
            else:
                action = request.action or actions.OPINION_READ
                found = self.by_id(connection, request.id, caller, action)
        # Raised only now, so that the record of a denial is committed.
        if isinstance(found, Exception):
            raise found
        return found

    def _prepared(self, record: pb.OpinionRecord, result: pb.RecordResult) -> _New:
        opinion, keys = record.opinion, self._log.keys
        content = opinion.SerializeToString()
        entry = event(
            actions.OPINION_GIVEN,
            record.caller,
            opinion=opinion.id,
            patients=keys.pseudonyms(names_of(opinion.case.patient)),
            models=named(assessment.model for assessment in opinion.assessments),
            content=keys.digest(content),
            reusable=record.request.of_the_case,
            pixels=keys.digest_of_set(_pixels_of(opinion)),
            **(self._request_fields(record.request, record.caller) if record.request.id else {}),
        )
        return _New(record, content, entry, result)

    def _request_fields(self, request: pb.RequestKey, caller: pb.Caller) -> dict[str, str]:
        """Keyed, since a caller may build its ids from a patient's."""
        whose = orjson.dumps([caller.organization, caller.actor, request.id])
        digest = self._log.keys.digest
        return {"request": digest(whose)[:32], "asked": digest(request.fingerprint)[:32]}

    def _insert(self, connection: sql.Connection, items: list[_New], catalog: Catalog) -> None:
        rows: dict[sql.Table, list[dict[str, object]]] = {table: [] for table in _WRITTEN}
        receipts = self._log.append(connection, [item.entry for item in items])
        for (record, content, entry, result), receipt in zip(items, receipts, strict=True):
            whose, its = record.caller.organization, {"opinion": receipt.sequence}
            names = {"id": entry["opinion"], "request": entry.get("request"), "organization": whose}
            rows[opinions].append({"sequence": receipt.sequence, "content": content, **names})
            rows[opinion_pixels] += [its | {"digest": d} for d in _pixels_of(record.opinion)]
            rows[embeddings] += [
                its | {"digest": d, "vector": v} for d, v in record.embeddings.items()
            ]
            rows[lab_reports] += [
                its | row for row in issue_rows(record.opinion.case, whose, self._log.keys)
            ]
            _add_provenance(result.added, entry, receipt, catalog)
        for table, values in rows.items():
            insert_rows(connection, table, values)
        standings = supersession(connection, reissued(connection, rows[lab_reports]))
        for position, standing in standings.items():
            items[position - receipts[0].sequence].result.added.MergeFrom(standing)

    def _repeat(
        self, connection: sql.Connection, request: pb.RequestKey, caller: pb.Caller
    ) -> Opinion | errors.OncopinionError | None:
        fields = self._request_fields(request, caller)
        row = connection.execute(
            WITH_RECORDS.where(opinions.c.request == fields["request"])
        ).first()
        if row is None:
            return None
        given = self._log.opened(row)
        if given.get("request") != fields["request"]:
            return mismatch(row)
        if given["asked"] != fields["asked"]:
            return errors.RequestIdReusedError(
                "this request id was sent before with other documents or another question"
            )
        return self._disclosed(connection, row, given, caller, actions.OPINION_REPEATED)

    def by_id(
        self,
        connection: sql.Connection,
        text: str,
        caller: pb.Caller,
        action: str,
        **details: object,
    ) -> Opinion | errors.OncopinionError:
        """The caller commits before it raises the error, which may have been audited."""
        name = opinion_id(text)
        if (row := connection.execute(WITH_RECORDS.where(opinions.c.id == name)).first()) is None:
            return errors.NotFoundError(_NOT_FOUND)
        given = self._log.opened(row)
        if given.get("opinion") != name:
            return mismatch(row)
        if given.get("organization", "") != caller.organization:
            # Filed under the owner, whose auditors should know. The caller learns nothing.
            reason = f"the caller is of {caller.organization or 'no organization'}"
            denial = event(actions.CALL_DENIED, caller, **about(given), reason=reason)
            self._log.append(connection, [denial])
            return errors.NotFoundError(_NOT_FOUND)
        return self._disclosed(connection, row, given, caller, action, **details)

    def _disclosed(
        self,
        connection: sql.Connection,
        row: Any,
        given: Entry,
        caller: pb.Caller,
        action: str,
        **details: object,
    ) -> Opinion | errors.OncopinionError:
        if row.content is None:
            return errors.NotFoundError("the opinion has been erased")
        if given.get("content") != self._log.keys.digest(row.content):
            return mismatch(row)
        opinion, catalog = Opinion.FromString(row.content), self._store.catalog_in(connection)
        _add_provenance(opinion, given, AuditReceipt(sequence=row.sequence, hash=row.hash), catalog)
        opinion.feedback.extend(feedback_on(connection, self._log, row.sequence, opinion.id))
        if opinion.case.reports:
            opinion.MergeFrom(supersession(connection, [row.sequence]).get(row.sequence, Opinion()))
        self._log.append(connection, [event(action, caller, **about(given), **details)])
        for assessment in opinion.assessments:
            version = catalog.versions[assessment.model.digest]
            if version.HasField("recall"):
                assessment.recall.CopyFrom(version.recall)
                assessment.notice = (
                    f"RECALLED on {version.recall.time.ToDatetime():%Y-%m-%d}; do not rely on "
                    f"this answer. Reason: {version.recall.reason.rstrip('.')}. {assessment.notice}"
                )
        return opinion


def _add_provenance(
    opinion: Opinion, given: Entry, receipt: AuditReceipt, catalog: Catalog
) -> None:
    opinion.audit.CopyFrom(receipt)
    for model in given["models"]:
        opinion.approvals.append(catalog.approval_at(model["digest"], receipt.sequence))


def _pixels_of(opinion: Opinion) -> set[str]:
    return {image.pixels for image in opinion.case.images if image.pixels}


def mismatch(row: Any) -> errors.IntegrityError:
    return errors.IntegrityError(f"the opinion does not match audit record {row.sequence}")
