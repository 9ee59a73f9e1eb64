"""SQLite and PostgreSQL, behind the few operations in which they differ."""

import threading
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import exc

from oncopinion.platform.errors import ConfigurationError, UnavailableError
from oncopinion.platform.files import exclusively
from oncopinion.platform.settings import Settings

SQLITE_FILE = "registry.db"

_LOCK_SECONDS = 30
_FROZEN_SECONDS = 10
_PRAGMAS = {
    "journal_mode": "WAL",
    "synchronous": "FULL",
    "fullfsync": "ON",
    "foreign_keys": "ON",
    "secure_delete": "ON",
    # One batch changes more pages than the default, and would be written twice each time.
    "wal_autocheckpoint": 20_000,
    "cache_size": -16_000,  # In KiB.
}


class Database(ABC):
    def __init__(self, engine: sql.Engine) -> None:
        self._engine = engine
        self._writer = threading.Lock()
        sql.event.listen(engine, "connect", self._configure)

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """One writer at a time, among all replicas. It is on disk when the block ends."""
        with self._writer, self._transaction(self._BEGIN_WRITING) as connection:
            yield connection

    def reading(self) -> AbstractContextManager[sql.Connection]:
        """One consistent snapshot."""
        return self._transaction(self._BEGIN_READING)

    @abstractmethod
    def alone(self, job: str) -> AbstractContextManager[object]:
        """No other replica does this job meanwhile."""

    @abstractmethod
    def scrub(self) -> None:
        """Lets go of what has been erased."""

    def damage(self) -> str | None:
        """What the database's own check finds wrong with its files."""
        return None

    def unblock(self) -> int:
        """Ends the transaction of a replica that froze while writing, and says how many."""
        return 0

    def close(self) -> None:
        self._engine.dispose()

    _BEGIN_WRITING: str
    _BEGIN_READING: str

    @abstractmethod
    def _configure(self, connection: Any, _: object) -> None: ...

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sql.Connection]:
        with _failures(), self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection


class Sqlite(Database):
    _BEGIN_WRITING = "BEGIN IMMEDIATE"
    _BEGIN_READING = "BEGIN"

    def __init__(self, path: Path) -> None:
        if not path.exists():
            path.touch(mode=0o600)
        self._path, self._inode = path, path.stat().st_ino
        engine = sql.create_engine(
            sql.URL.create("sqlite", database=str(path)),
            connect_args={"isolation_level": None, "timeout": _LOCK_SECONDS},
            hide_parameters=True,
        )
        super().__init__(engine)

    def alone(self, job: str) -> AbstractContextManager[object]:
        return exclusively(self._path.with_name(f"{job}.lock"))

    def scrub(self) -> None:
        with _failures(), self._engine.connect() as connection:
            # Writers would wait for as long as this waits for a reader.
            connection.exec_driver_sql("PRAGMA busy_timeout = 500")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_LOCK_SECONDS * 1000}")

    def damage(self) -> str | None:
        with self.reading() as connection:
            found = str(connection.exec_driver_sql("PRAGMA quick_check(1)").scalar())
        return None if found == "ok" else " ".join(found.split())

    def _configure(self, connection: Any, _: object) -> None:
        connection.text_factory = partial(str, errors="replace")
        for name, value in _PRAGMAS.items():
            connection.execute(f"PRAGMA {name} = {value}")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sql.Connection]:
        with super()._transaction(begin) as connection:
            yield connection
            # SQLite would go on writing to a deleted file, and lose it all at exit.
            with suppress(FileNotFoundError):
                if self._path.stat().st_ino == self._inode:
                    return
            raise UnavailableError(f"{self._path} was removed or replaced; restart")


def _lock(job: str) -> str:
    return f"SELECT pg_advisory_xact_lock({zlib.crc32(job.encode())})"


# PostgreSQL's own timeouts do not end a statement that waits for its client, as COPY does.
_UNBLOCK = f"""
SELECT count(pg_terminate_backend(pid)) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND objid = {zlib.crc32(b"writing")}
AND datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
AND state_change < clock_timestamp() - interval '{_FROZEN_SECONDS} s'
"""


class Postgres(Database):
    # A frozen replica must not keep the lock. Each later statement sees the last writer's commit.
    _BEGIN_WRITING = (
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{_FROZEN_SECONDS}s'; {_lock('writing')}"
    )
    _BEGIN_READING = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"

    def __init__(self, url: str) -> None:
        timeouts = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 15}
        try:
            engine = sql.create_engine(
                sql.make_url(url).set(drivername="postgresql+psycopg"),
                connect_args=timeouts,
                pool_pre_ping=True,
                hide_parameters=True,
            )
        except (exc.ArgumentError, ValueError):
            raise ConfigurationError("`database_url` is not a valid URL") from None
        except ModuleNotFoundError:
            raise ConfigurationError("PostgreSQL needs the package's `production` extra") from None
        super().__init__(engine)

    def alone(self, job: str) -> AbstractContextManager[object]:
        return self._transaction(_lock(job))

    def scrub(self) -> None:
        """Autovacuum does it."""

    def unblock(self) -> int:
        with self.reading() as connection:
            return int(connection.exec_driver_sql(_UNBLOCK).scalar_one())

    def _configure(self, connection: Any, _: object) -> None:
        query = "SELECT current_setting('fsync'), current_setting('synchronous_commit')"
        fsync, commits = connection.execute(query).fetchone()
        if fsync != "on":
            raise ConfigurationError("PostgreSQL runs with `fsync` off, and could lose records")
        if commits == "off":
            connection.execute("SET synchronous_commit = on")
        connection.execute(f"SET lock_timeout = '{_LOCK_SECONDS}s'")
        connection.commit()


def open_database(settings: Settings) -> Database:
    if not settings.database_url:
        return Sqlite(settings.private_home() / SQLITE_FILE)
    url = settings.database_url.get_secret_value()
    if not url.startswith(("postgresql:", "postgres:", "postgresql+psycopg:")):
        raise ConfigurationError("`database_url` must begin with postgresql://")
    return Postgres(url)


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except (exc.IntegrityError, exc.DataError):
        raise
    except exc.DBAPIError as error:
        # Later lines may quote a row.
        cause = str(error.orig).partition("\n")[0]
        raise UnavailableError(f"the registry's database failed: {cause}") from None
    except exc.TimeoutError:
        raise UnavailableError("the registry's database has no free connection") from None
