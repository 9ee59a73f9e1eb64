"""All that the registry keeps: the database with its log, and the blobs."""

import uuid
from collections.abc import Sequence
from contextlib import closing

import sqlalchemy as sql

from oncopinion.platform.blobs import BlobStore, open_shelf
from oncopinion.platform.errors import IntegrityError
from oncopinion.platform.settings import Settings
from oncopinion.registry.audit.keys import load_keys
from oncopinion.registry.audit.log import AuditLog, Entry, as_record
from oncopinion.registry.models.catalog import Catalog, Step
from oncopinion.registry.storage.database import SQLITE_FILE, open_database
from oncopinion.registry.storage.migrating import REVISION, migrate, revision_of
from oncopinion.registry.storage.tables import audit_log, model_steps, site

OWNERS = "owners"  # The shelf on which each database that uses the blob store leaves its id.

_STEPS = sql.select(audit_log).join(model_steps).order_by(audit_log.c.sequence)
_LAST_STEP = sql.select(audit_log.c.seal).where(
    audit_log.c.sequence == sql.select(sql.func.max(model_steps.c.sequence)).scalar_subquery()
)


def exists(settings: Settings) -> bool:
    if not (settings.database_url or (settings.private_home() / SQLITE_FILE).exists()):
        return False
    with closing(open_database(settings)) as database, database.reading() as connection:
        return bool(revision_of(connection) and connection.scalar(sql.select(audit_log.c.sequence)))


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = open_database(settings)
        self.bundles, self.pixels = BlobStore(settings, "bundles"), BlobStore(settings, "pixels")
        self._known: tuple[str | None, Catalog] = None, Catalog()
        try:
            # Several processes may meet a new database at once.
            with self.database.alone("opening"):
                self.log = self._open_log()
        except BaseException:
            self.close()
            raise

    def other_owners(self) -> list[str]:
        """While there are any, an image of no opinion here may be of one there."""
        return sorted(set(open_shelf(self.settings, OWNERS).names()) - {self.copy})

    def close(self) -> None:
        self.database.close()

    def audit(self, *events: Entry) -> None:
        with self.database.writing() as connection:
            self.log.append(connection, events)

    def catalog(self) -> Catalog:
        with self.database.reading() as connection:
            return self.catalog_in(connection)

    def catalog_in(self, connection: sql.Connection) -> Catalog:
        last, (known_last, known) = connection.scalar(_LAST_STEP), self._known
        if last == known_last:
            return known
        steps: list[Step] = []
        for row in connection.execute(_STEPS).all():
            entry = self.log.opened(row)
            if entry.get("step") != len(steps) + 1:
                raise IntegrityError(f"a step before audit record {row.sequence} is missing")
            steps.append(Step(as_record(row, entry), entry))
        self._known = last, (catalog := Catalog(steps))
        return catalog

    def add_steps(self, connection: sql.Connection, events: Sequence[Entry]) -> None:
        """They are numbered, so that one cannot be left out unnoticed."""
        first = len(self.catalog_in(connection).steps) + 1
        numbered = [one | {"step": number} for number, one in enumerate(events, first)]
        for receipt in self.log.append(connection, numbered):
            connection.execute(model_steps.insert().values(sequence=receipt.sequence))

    def _open_log(self) -> AuditLog:
        with self.database.reading() as connection:
            revision = revision_of(connection)
        if revision != REVISION:
            with self.database.writing() as connection:
                migrate(connection)
                if not revision:
                    self._begin_log(connection)
        with self.database.reading() as connection:
            if not (row := connection.execute(sql.select(site)).first()):
                raise IntegrityError("the table `site` has been emptied; restore a backup")
        self.copy = row.copy
        return AuditLog(row.log, load_keys(self.settings, row.key_check))

    def _begin_log(self, connection: sql.Connection) -> None:
        name, keys = str(uuid.uuid4()), load_keys(self.settings, None)
        connection.execute(site.insert().values(log=name, copy=name, key_check=keys.check.hex()))
        open_shelf(self.settings, OWNERS).write(name, b"")
