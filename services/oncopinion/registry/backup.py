"""Backup and restore. A backup is laid out as a home folder, whatever the site runs on."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orjson
import sqlalchemy as sql
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from oncopinion.bundle.files import Bundle
from oncopinion.knowledge.panels import PANELS_FILE
from oncopinion.platform import actions
from oncopinion.platform.blobs import BlobStore, open_shelf
from oncopinion.platform.errors import ConfigurationError, InputError, IntegrityError, NotFoundError
from oncopinion.platform.files import create_once, sync_folder
from oncopinion.platform.settings import Settings
from oncopinion.registry.audit.checkpoints import make_checkpoint
from oncopinion.registry.audit.keys import KEY_FILE, key_path, load_keys
from oncopinion.registry.audit.log import event
from oncopinion.registry.audit.service import verify_store
from oncopinion.registry.losses import Losses, find_losses
from oncopinion.registry.storage.database import SQLITE_FILE, Database, Sqlite, open_database
from oncopinion.registry.storage.migrating import migrate
from oncopinion.registry.storage.tables import opinion_pixels, schema
from oncopinion.registry.store import OWNERS, Store, exists
from oncopinion.v1.audit_pb2 import Checkpoint
from oncopinion.v1.registry_pb2 import Caller

FORMAT = 1
MANIFEST = "backup.json"


class Copied(NamedTuple):
    end: Checkpoint
    missing_images: int


def back_up(store: Store, folder: Path, caller: Caller) -> Copied:
    """The services may be running. The folder appears only when it is whole and verified."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    folder.parent.mkdir(parents=True, exist_ok=True)
    store.audit(event(actions.BACKUP_MADE, caller))
    with TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as staged:
        home = Path(staged, "backup")
        settings = _settings_of_copy(store.settings, home)
        with closing(Sqlite(settings.private_home() / SQLITE_FILE)) as database:
            _copy_tables(store.database, database)
        # A key that the site manages itself stays apart from the data.
        for name in [PANELS_FILE] + [KEY_FILE] * (not store.settings.audit_key_file):
            _copy_file(store.settings.private_home() / name, home / name)
        with closing(Store(settings)) as copy:
            missing = _copy_blobs(copy, store.settings, settings)
            _require_intact(copy, [])
            with copy.database.reading() as connection:
                end = make_checkpoint(connection, copy.log)
        for lock in home.glob("*.lock"):
            lock.unlink()
        manifest = {"format": FORMAT, "end": MessageToDict(end, preserving_proto_field_name=True)}
        create_once(home / MANIFEST, orjson.dumps(manifest, option=orjson.OPT_INDENT_2))
        home.replace(folder)
        sync_folder(folder.parent)
    return Copied(end, missing)


def restore(
    settings: Settings,
    folder: Path,
    caller: Caller,
    checkpoints: Sequence[Checkpoint] = (),
    previous: str | None = None,
) -> tuple[Copied, Losses]:
    """Into an empty database only. `previous` is what is left of the one that it replaces."""
    end, home = _read_manifest(folder), settings.private_home()
    if exists(settings):
        raise ConfigurationError(
            "a restore overwrites nothing; give it a new home folder or an empty database"
        )
    with _working_copy(settings, folder) as copy:
        _require_intact(copy, [end])
        if not settings.audit_key_file:
            _copy_file(key_path(copy.settings), home / KEY_FILE)
        load_keys(settings, copy.log.keys.check.hex())
        losses = find_losses(copy, end, checkpoints, previous)
        copy.audit(
            event(actions.BACKUP_RESTORED, caller, count=losses.count, reason=losses.summary)
        )
        # Before anything is visible, so that a recalled version cannot answer meanwhile.
        losses.repeat_in(copy)
        missing = _copy_blobs(copy, _settings_of_copy(settings, folder), settings)
        _copy_file(folder / PANELS_FILE, home / PANELS_FILE)
        with closing(open_database(settings)) as target:
            _copy_tables(copy.database, target)
    return Copied(end, missing), losses


def _settings_of_copy(settings: Settings, home: Path) -> Settings:
    kept = {"audit_key_file": settings.audit_key_file, "mode": "production"}
    return settings.apart(home).model_copy(update=kept)


@contextmanager
def _working_copy(settings: Settings, folder: Path) -> Iterator[Store]:
    """Migrations and new records go here, and the backup stays as it is."""
    with TemporaryDirectory(dir=settings.private_home()) as name:
        home = Path(name)
        shutil.copyfile(folder / SQLITE_FILE, home / SQLITE_FILE)
        for source in (folder / KEY_FILE, settings.private_home() / KEY_FILE):
            _copy_file(source, home / KEY_FILE)
        if not (settings.audit_key_file or (home / KEY_FILE).exists()):
            raise ConfigurationError("the backup holds no key; set `audit_key_file`")
        with closing(Store(_settings_of_copy(settings, home))) as copy:
            copy.bundles = BlobStore(_settings_of_copy(settings, folder), "bundles")
            open_shelf(copy.settings, OWNERS).write(copy.log.name, b"")
            yield copy


def _read_manifest(folder: Path) -> Checkpoint:
    try:
        manifest = orjson.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise ConfigurationError(f"{folder} was written by a later release")
        return ParseDict(manifest["end"], Checkpoint())
    except (OSError, ValueError, LookupError, TypeError, ParseError):
        raise InputError(f"{folder} is not a backup: it has no valid {MANIFEST}") from None


def _require_intact(copy: Store, checkpoints: list[Checkpoint]) -> None:
    if not (report := verify_store(copy, checkpoints)).intact:
        raise IntegrityError(f"the backup does not verify: {report.fault}")


def _copy_tables(source: Database, target: Database) -> None:
    with source.reading() as reading, target.writing() as writing:
        migrate(writing)
        for table in schema.sorted_tables:
            rows = reading.execute(
                table.select().order_by(*table.primary_key).execution_options(yield_per=200)
            )
            for some in rows.mappings().partitions():
                writing.execute(table.insert(), [dict(row) for row in some])


def _copy_blobs(records: Store, source: Settings, target: Settings) -> int:
    """Those that `records` names. It returns how many images are missing or damaged."""
    for digest in records.catalog().versions:
        Bundle.fetch(BlobStore(source, "bundles"), digest).store(BlobStore(target, "bundles"))
    open_shelf(target, OWNERS).write(records.log.name, b"")
    pixels, copies, missing = BlobStore(source, "pixels"), BlobStore(target, "pixels"), 0
    with records.database.reading() as connection:
        for digest in connection.scalars(sql.select(opinion_pixels.c.digest).distinct()):
            try:
                copies.put(pixels.get(digest))
            except (NotFoundError, IntegrityError):
                missing += 1
    return missing


def _copy_file(source: Path, target: Path) -> None:
    if source.exists():
        create_once(target, source.read_bytes())
