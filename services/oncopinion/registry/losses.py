"""What happened after a backup, as far as checkpoints and the former database can tell."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sql

from oncopinion.platform import actions
from oncopinion.platform.errors import InputError, IntegrityError, UnavailableError
from oncopinion.registry.audit.checkpoints import why_foreign
from oncopinion.registry.audit.log import Entry, event, span
from oncopinion.registry.retention import erase_named
from oncopinion.registry.storage.database import SQLITE_FILE, Database, Postgres, Sqlite
from oncopinion.registry.storage.tables import audit_log, opinions, site
from oncopinion.registry.store import Store
from oncopinion.v1.audit_pb2 import Checkpoint
from oncopinion.v1.registry_pb2 import Caller

MANIFEST = "backup.json"

_LISTED = (actions.OPINION_GIVEN, actions.OPINION_ERASED, actions.PRODUCTION_BEGUN)


@dataclass
class Losses:
    end: Checkpoint  # Of the backup.
    last: int  # The last record that is known to have existed.
    all_read: bool = False  # The former database was read to its end, and is undamaged.
    by_action: Counter[str] = field(default_factory=Counter)
    entries: list[Entry] = field(default_factory=list)  # Opinions given or erased, and steps.
    repeated: list[Entry] = field(default_factory=list)

    @property
    def count(self) -> int:
        return self.last - self.end.sequence

    @property
    def summary(self) -> str:
        made = f"The backup ends at record {self.end.sequence}, of {self.end.time}."
        if not self.count:
            return f"{made} {'Nothing' if self.all_read else 'Whatever came after that'} is lost."
        lost = f"Lost: the former {span(self.end.sequence + 1, self.last)}"
        if not self.all_read:
            return f"{made} {lost}, and any after that."
        kinds = ", ".join(f"{count} {action}" for action, count in sorted(self.by_action.items()))
        return f"{made} {lost} ({kinds})."

    def repeat_in(self, store: Store) -> None:
        """What was withdrawn must not come back with a restore."""
        for entry in self.entries:
            caller, action = Caller(actor=entry["actor"]), entry["action"]
            reason = f"{entry.get('reason', '')} (first on {entry['time'][:10]})".strip()
            with store.database.reading() as connection:
                catalog = store.catalog_in(connection)
                known = sql.select(opinions.c.id).where(opinions.c.id == entry.get("opinion"))
                stored = connection.scalar(known)
            if action == actions.OPINION_ERASED and stored:
                erase_named(store, [stored], caller, reason)
                self.repeated.append(entry)
            elif action == actions.PRODUCTION_BEGUN or (
                action == actions.MODEL_RECALLED
                and entry["models"][0]["digest"] in catalog.versions
            ):
                with store.database.writing() as connection:
                    step = event(action, caller, models=entry.get("models"), reason=reason)
                    store.add_steps(connection, [step])
                self.repeated.append(entry)


def find_losses(
    store: Store, end: Checkpoint, checkpoints: Sequence[Checkpoint], previous: str | None
) -> Losses:
    losses = Losses(end, end.sequence)
    if previous:
        with closing(_open_previous(previous)) as database:
            _read_after(database, store, losses)
    for checkpoint in checkpoints:
        if problem := why_foreign(checkpoint, store.log):
            raise IntegrityError(problem)
        if checkpoint.sequence > losses.last:
            losses.last, losses.all_read = checkpoint.sequence, False
    return losses


def _open_previous(previous: str) -> Database:
    if "://" in previous:
        return Postgres(previous)
    path = Path(previous).expanduser()
    path = path / SQLITE_FILE if path.is_dir() else path
    if not path.is_file() or path.with_name(MANIFEST).exists():
        raise InputError(f"{path} is not a site's own database")
    return Sqlite(path)


def _read_after(database: Database, store: Store, losses: Losses) -> None:
    """A damaged record is passed over, since each later one has a seal of its own."""
    try:
        with database.reading() as connection:
            if connection.scalar(sql.select(site.c.log)) != store.log.name:
                raise InputError("the former database is of another log than the backup")
    except UnavailableError as error:
        raise InputError(
            f"the former database cannot be read; if it is lost, leave it out: {error}"
        ) from None
    query = (
        sql.select(audit_log)
        .where(audit_log.c.sequence >= losses.last)
        .order_by(audit_log.c.sequence)
    )
    reaches_backup = False
    with suppress(UnavailableError), database.reading() as connection:
        for row in connection.execute(query.execution_options(yield_per=1)):
            if row.sequence == losses.end.sequence:
                reaches_backup = row.hash == losses.end.hash
                continue
            losses.last = row.sequence
            if store.log.is_sealed(row):
                entry = store.log.opened(row)
                losses.by_action[entry["action"]] += 1
                if entry["action"] in _LISTED or "step" in entry:
                    losses.entries.append(entry)
        losses.all_read = reaches_backup and losses.by_action.total() == losses.count
