"""The registry's tables, in SQLite."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import DatabaseError, IntegrityError

from oncopinion.platform.errors import ConfigurationError, UnavailableError

FORMAT_VERSION = 1

_schema = sql.MetaData()

audit_log = sql.Table(
    "audit_log",
    _schema,
    sql.Column("sequence", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("entry", sql.Text, nullable=False),
    sql.Column("hash", sql.String(64), nullable=False),
)

# Keyed by their audit records, so that neither can be stored without the other.
opinions = sql.Table(
    "opinions",
    _schema,
    sql.Column("sequence", sql.ForeignKey(audit_log.c.sequence), primary_key=True),
    sql.Column("id", sql.String(36), nullable=False, unique=True),
    sql.Column("content", sql.LargeBinary, nullable=False),
)

model_versions = sql.Table(
    "model_versions",
    _schema,
    sql.Column("sequence", sql.ForeignKey(audit_log.c.sequence), primary_key=True),
    sql.Column("name", sql.Text, nullable=False),
    sql.Column("version", sql.Text, nullable=False),
    sql.Column("digest", sql.Text, nullable=False),
    sql.Column("retired", sql.Boolean, nullable=False),
)

# One row, which tells whether `audit.key` is the key that this log was written with.
key_check = sql.Table("key_check", _schema, sql.Column("digest", sql.Text, nullable=False))


class Database:
    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._path, self._inode = path, path.stat().st_ino
        self._engine = sql.create_engine(
            sql.URL.create("sqlite", database=str(path)),
            connect_args={"isolation_level": None, "timeout": 30},
            hide_parameters=True,
        )
        sql.event.listen(self._engine, "connect", _configure)
        with self.writing() as connection:
            version = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
            if version == 0:
                _schema.create_all(connection)
                connection.exec_driver_sql(f"PRAGMA user_version = {FORMAT_VERSION}")
            elif version > FORMAT_VERSION:
                raise ConfigurationError(f"{path} was written by a later release")

    def writing(self) -> AbstractContextManager[sql.Connection]:
        """Takes the write lock first, so that processes append to the chain one at a time."""
        return self._transaction("BEGIN IMMEDIATE")

    def reading(self) -> AbstractContextManager[sql.Connection]:
        """One consistent snapshot."""
        return self._transaction("BEGIN")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
                # SQLite would go on writing to a deleted file, and lose it all at exit.
                if not self._path.exists() or self._path.stat().st_ino != self._inode:
                    raise UnavailableError(f"{self._path} was removed or replaced; restart")
        except IntegrityError:
            raise
        except DatabaseError as error:
            raise UnavailableError(f"the registry's database failed: {error.orig}") from None

    def close(self) -> None:
        self._engine.dispose()


def _configure(connection: Any, _: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
