"""Erases opinions with all their parts, and leaves the log whole."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any

import sqlalchemy as sql

from oncopinion.platform import actions
from oncopinion.platform.blobs import open_shelf
from oncopinion.platform.errors import NotFoundError
from oncopinion.registry.audit.log import event, time_text
from oncopinion.registry.opinions import about, opinion_id
from oncopinion.registry.storage.tables import (
    PARTS_OF_AN_OPINION,
    audit_log,
    opinion_pixels,
    opinions,
)
from oncopinion.registry.store import OWNERS, Store
from oncopinion.v1.registry_pb2 import Caller

_log = logging.getLogger(__name__)
_AT_ONCE = 500
# Pixels are stored before their opinion is, so new ones may belong to a call under way.
_GRACE = timedelta(hours=1)
_KEPT = (
    sql.select(audit_log)
    .join(opinions, opinions.c.sequence == audit_log.c.sequence)
    .where(opinions.c.erasure.is_(None))
    .order_by(opinions.c.sequence)
)


def erase_expired(store: Store, caller: Caller) -> int:
    if not (days := store.settings.retention_days):
        return 0
    limit, erased, after = time_text(datetime.now(UTC) - timedelta(days)), 0, 0
    while True:
        with store.database.reading() as connection:
            rows = connection.execute(_KEPT.where(opinions.c.sequence > after).limit(_AT_ONCE))
            due = [*takewhile(lambda row: store.log.opened(row)["time"] < limit, rows.all())]
        if not due:
            return erased
        after = due[-1].sequence
        chosen = opinions.c.sequence.in_([row.sequence for row in due])
        erased += _erase(store, chosen, caller, f"kept for {days:g} days")


def erase_named(store: Store, ids: Sequence[str], caller: Caller, reason: str) -> int:
    """None is erased unless all exist."""
    wanted = {opinion_id(text) for text in ids}
    chosen = opinions.c.id.in_(wanted)
    with store.database.reading() as connection:
        unknown = wanted - set(connection.scalars(sql.select(opinions.c.id).where(chosen)))
    if unknown:
        raise NotFoundError(f"no opinion has the id {min(unknown)}")
    return _erase(store, chosen, caller, reason)


def sweep_pixels(store: Store) -> int:
    """Deletes those of no opinion, such as a failed request's."""
    digests, swept = store.pixels.digests(), 0
    while some := list(islice(digests, _AT_ONCE)):
        swept += _delete_unused(store, some, {})
    return swept


def _erase(store: Store, chosen: Any, caller: Caller, reason: str) -> int:
    with store.database.writing() as connection:
        given = {
            row.sequence: store.log.opened(row) for row in connection.execute(_KEPT.where(chosen))
        }
        events = [
            event(actions.OPINION_ERASED, caller, **about(entry), reason=reason)
            for entry in given.values()
        ]
        its_pixels = sql.select(opinion_pixels).where(opinion_pixels.c.opinion.in_(given))
        last_used = {
            row.digest: datetime.fromisoformat(given[row.opinion]["time"])
            for row in connection.execute(its_pixels.order_by(opinion_pixels.c.opinion))
        }
        for table in PARTS_OF_AN_OPINION:
            connection.execute(table.delete().where(table.c.opinion.in_(given)))
        for sequence, receipt in zip(given, store.log.append(connection, events), strict=True):
            emptied = opinions.update().values(content=None, erasure=receipt.sequence)
            connection.execute(emptied.where(opinions.c.sequence == sequence))
    store.database.scrub()
    digests = iter(last_used)
    while some := list(islice(digests, _AT_ONCE)):
        _delete_unused(store, some, last_used)
    return len(given)


def _delete_unused(store: Store, digests: Iterable[str], last_used: Mapping[str, datetime]) -> int:
    if set(open_shelf(store.settings, OWNERS).names()) != {store.log.name}:
        _log.warning("no pixels are deleted: the blob store's `%s` names another log", OWNERS)
        return 0
    used = sql.select(opinion_pixels.c.digest).where(opinion_pixels.c.digest.in_(digests))
    long_ago, deleted = datetime.now(UTC) - _GRACE, 0
    with store.database.reading() as connection:
        unused = set(digests) - set(connection.scalars(used))
    for digest in unused:
        written = store.pixels.written(digest)
        if written and written <= max(long_ago, last_used.get(digest, long_ago)):
            store.pixels.delete(digest)
            deleted += 1
    return deleted
