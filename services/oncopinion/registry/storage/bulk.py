"""Many rows into a table, by the quickest way that each database has."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

_WORTH_A_COPY = 16


def insert_rows(
    connection: sql.Connection, table: sql.Table, rows: Sequence[Mapping[str, object]]
) -> None:
    """All rows have the same keys, in the same order."""
    if connection.dialect.name != "postgresql" or len(rows) < _WORTH_A_COPY:
        if rows:
            connection.execute(table.insert(), rows)
        return
    columns = ", ".join(f'"{name}"' for name in rows[0])
    driver_error = connection.dialect.loaded_dbapi.Error
    try:
        cursor = connection.connection.cursor()
        with cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(tuple(row.values()))
    except driver_error as error:
        raise DBAPIError.instance(None, None, error, driver_error) from None
