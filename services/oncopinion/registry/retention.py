"""Erases opinions with all their parts, and leaves the log whole."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import sqlalchemy as sql

from oncopinion.platform import actions
from oncopinion.platform.errors import NotFoundError
from oncopinion.platform.subjects import opinion_id
from oncopinion.registry.audit.log import event, time_text
from oncopinion.registry.opinions import about, mismatch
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
    """Their images go with the next sweep."""
    if not (days := store.settings.retention_days):
        return 0
    limit, erased, after = time_text(datetime.now(UTC) - timedelta(days)), 0, 0
    while True:
        with store.database.reading() as connection:
            rows = connection.execute(
                _KEPT.where(opinions.c.sequence > after).limit(_AT_ONCE)
            ).all()
        sound = [row for row in rows if store.log.is_sealed(row)]
        if len(sound) < len(rows):
            _log.error(
                "an opinion with a changed record is not erased; run `oncopinion audit verify`"
            )
        due = [row.sequence for row in sound if store.log.opened(row)["time"] < limit]
        if due:
            erased += _erase(store, opinions.c.sequence.in_(due), caller, f"kept for {days:g} days")
        if not rows or len(due) < len(sound):
            return erased
        after = rows[-1].sequence


def erase_named(store: Store, ids: Sequence[str], caller: Caller, reason: str) -> int:
    """None is erased unless all are sound. Images go first, so that a failure can be made good."""
    wanted = {opinion_id(text) for text in ids}
    chosen = opinions.c.id.in_(wanted)
    pixels = sql.select(opinion_pixels.c.digest).join(opinions)
    theirs = pixels.where(chosen).except_(
        pixels.where(~chosen, opinion_pixels.c.digest.in_(pixels.where(chosen).correlate(None)))
    )
    with store.database.reading() as connection:
        unknown = wanted - set(connection.scalars(sql.select(opinions.c.id).where(chosen)))
        _require_as_recorded(store, connection, chosen)
        digests = connection.scalars(theirs).all()
    if unknown:
        raise NotFoundError(f"no opinion has the id {min(unknown)}")
    for digest in digests if digests and _may_delete(store) else ():
        store.pixels.delete(digest)
    return _erase(store, chosen, caller, reason)


def sweep_pixels(store: Store) -> int:
    """Deletes those of no opinion, such as an expired one's or a failed request's."""
    digests, swept = store.pixels.digests(), 0
    while (some := list(islice(digests, _AT_ONCE))) and _may_delete(store):
        used = sql.select(opinion_pixels.c.digest).where(opinion_pixels.c.digest.in_(some))
        long_ago = datetime.now(UTC) - _GRACE
        with store.database.reading() as connection:
            unused = set(some) - set(connection.scalars(used))
        for digest in unused:
            if (written := store.pixels.written(digest)) and written <= long_ago:
                store.pixels.delete(digest)
                swept += 1
    return swept


def _require_as_recorded(store: Store, connection: sql.Connection, chosen: Any) -> None:
    """The tables choose what is deleted for good, and only the log is sealed."""
    for row in connection.execute(_KEPT.add_columns(opinions.c.id).where(chosen)).all():
        given, its = store.log.opened(row), opinion_pixels.c.opinion == row.sequence
        digests = connection.scalars(sql.select(opinion_pixels.c.digest).where(its)).all()
        found = row.id, store.log.keys.digest_of_set(digests)
        if found != (given.get("opinion"), given.get("pixels")):
            raise mismatch(row)


def _may_delete(store: Store) -> bool:
    if others := store.other_owners():
        _log.warning(
            "no image is deleted while another database may use the blob store; if that one is "
            "gone, delete %s/%s there",
            OWNERS,
            others[0],
        )
    return not others


def _erase(store: Store, chosen: Any, caller: Caller, reason: str) -> int:
    with store.database.writing() as connection:
        given = {
            row.sequence: store.log.opened(row) for row in connection.execute(_KEPT.where(chosen))
        }
        events = [
            event(actions.OPINION_ERASED, caller, **about(entry), reason=reason)
            for entry in given.values()
        ]
        for table in PARTS_OF_AN_OPINION:
            connection.execute(table.delete().where(table.c.opinion.in_(given)))
        for sequence, receipt in zip(given, store.log.append(connection, events), strict=True):
            emptied = opinions.update().values(content=None, erasure=receipt.sequence)
            if given[sequence].get("reusable"):
                emptied = emptied.values(request=None)
            connection.execute(emptied.where(opinions.c.sequence == sequence))
    store.database.scrub()
    return len(given)
