"""Backup and restore. A backup is laid out as a home folder, whatever the site runs on."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orjson
import sqlalchemy as sql
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.omics.references import References
from oncopinion.knowledge.civic.releases import Releases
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
from oncopinion.registry.losses import MANIFEST, Losses, find_losses
from oncopinion.registry.storage.bulk import insert_rows
from oncopinion.registry.storage.database import SQLITE_FILE, Database, Sqlite, open_database
from oncopinion.registry.storage.migrating import migrate
from oncopinion.registry.storage.tables import opinion_pixels, schema, site
from oncopinion.registry.store import OWNERS, Store, exists
from oncopinion.v1.audit_pb2 import Checkpoint
from oncopinion.v1.registry_pb2 import Caller

FORMAT = 1


class Copied(NamedTuple):
    end: Checkpoint
    missing_blobs: int
    fault: str  # That the log had already.


def back_up(store: Store, folder: Path, caller: Caller) -> Copied:
    """The services may be running. The folder appears only when it is whole."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    home = folder.with_name(f".{folder.name}.partial")
    if home.exists():
        raise InputError(f"{home} is a backup under way, or is left from one; then delete it")
    home.mkdir(mode=0o700, parents=True)
    try:
        store.audit(event(actions.BACKUP_MADE, caller))
        copied = _write_backup(store, home)
        home.replace(folder)
    finally:
        shutil.rmtree(home, ignore_errors=True)
    sync_folder(folder.parent)
    return copied


def _write_backup(store: Store, home: Path) -> Copied:
    settings = _settings_of_copy(store.settings, home)
    with closing(Sqlite(home / SQLITE_FILE)) as database:
        _copy_tables(store.database, database)
    # A key that the site manages itself stays apart from the data.
    for name in [PANELS_FILE] + [KEY_FILE] * (not store.settings.audit_key_file):
        _copy_file(store.settings.private_home() / name, home / name)
    with closing(Store(settings)) as copy:
        missing, fault = _copy_blobs(copy, store.settings, settings), verify_store(copy).fault
        with copy.database.reading() as connection:
            end = make_checkpoint(connection, copy.log)
    for lock in home.glob("*.lock"):
        lock.unlink()
    manifest = {
        "format": FORMAT,
        "end": MessageToDict(end, preserving_proto_field_name=True),
        "sha256": _hash_of(home / SQLITE_FILE),
        "fault": fault,
    }
    create_once(home / MANIFEST, orjson.dumps(manifest, option=orjson.OPT_INDENT_2))
    return Copied(end, missing, fault)


def restore(
    settings: Settings,
    folder: Path,
    caller: Caller,
    checkpoints: Sequence[Checkpoint] = (),
    previous: str | None = None,
) -> tuple[Copied, Losses]:
    """Into an empty database only. `previous` is what is left of the one that it replaces."""
    (end, fault), home = _read_manifest(folder), settings.private_home()
    if exists(settings):
        raise ConfigurationError(
            "a restore overwrites nothing; give it a new home folder or an empty database"
        )
    with _working_copy(settings, folder) as copy:
        if (found := verify_store(copy, [end]).fault) != fault:
            raise IntegrityError(f"the backup does not verify: {found or fault}")
        losses = find_losses(copy, end, checkpoints, previous)
        if not settings.audit_key_file:
            _copy_file(key_path(copy.settings), home / KEY_FILE)
        load_keys(settings, copy.log.keys.check.hex())
        copy.audit(
            event(actions.BACKUP_RESTORED, caller, count=losses.count, reason=losses.summary)
        )
        # Before anything is visible, so that a recalled version cannot answer meanwhile.
        losses.repeat_in(copy)
        missing = _copy_blobs(copy, _settings_of_copy(settings, folder), settings)
        _copy_file(folder / PANELS_FILE, home / PANELS_FILE)
        with copy.database.writing() as connection:
            connection.execute(site.update().values(copy=(name := str(uuid.uuid4()))))
        open_shelf(settings, OWNERS).write(name, b"")
        with closing(open_database(settings)) as target:
            _copy_tables(copy.database, target)
    return Copied(end, missing, fault), losses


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
            yield copy


def _read_manifest(folder: Path) -> tuple[Checkpoint, str]:
    try:
        manifest = orjson.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise ConfigurationError(f"{folder} was written by a later release")
        if manifest["sha256"] != _hash_of(folder / SQLITE_FILE):
            raise IntegrityError(f"the backup does not verify: {folder / SQLITE_FILE} has changed")
        return ParseDict(manifest["end"], Checkpoint()), manifest["fault"]
    except (OSError, ValueError, LookupError, TypeError, ParseError):
        raise InputError(f"{folder} is not a backup, with {MANIFEST} and {SQLITE_FILE}") from None


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _copy_tables(source: Database, target: Database) -> None:
    with source.reading() as reading, target.writing() as writing:
        migrate(writing)
        writing.execute(site.delete())  # After `oncopinion migrate`, it has a row.
        for table in schema.sorted_tables:
            rows = reading.execute(
                table.select().order_by(*table.primary_key).execution_options(yield_per=200)
            )
            for some in rows.mappings().partitions():
                insert_rows(writing, table, [dict(row) for row in some])


def _copy_blobs(records: Store, source: Settings, target: Settings) -> int:
    """Those that `records` names. It returns how many are missing or damaged."""
    pixels, copies, missing = BlobStore(source, "pixels"), BlobStore(target, "pixels"), 0
    for digest in records.catalog().versions:
        try:
            Bundle.fetch(BlobStore(source, "bundles"), digest).store(BlobStore(target, "bundles"))
        except (NotFoundError, IntegrityError):
            missing += 1
    Releases(source).copy_to(Releases(target))
    References(source).copy_to(References(target))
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
