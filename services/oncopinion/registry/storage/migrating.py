"""Brings a database to this release's tables."""

from pathlib import Path

import sqlalchemy as sql

from oncopinion.platform.errors import ConfigurationError, IntegrityError

REVISION = 1


def revision_of(connection: sql.Connection) -> int:
    """Zero for a database that the registry has not used."""
    tables = sql.inspect(connection).get_table_names()
    if "alembic_version" in tables and "site" in tables:
        if not str(
            stated := connection.scalar(sql.text("SELECT * FROM alembic_version"))
        ).isdecimal():
            raise IntegrityError("the table `alembic_version` is damaged; restore a backup")
        return int(stated)
    if tables:
        raise ConfigurationError(
            "the database holds tables that are not the registry's; give it an empty one"
        )
    return 0


def migrate(connection: sql.Connection) -> None:
    """Within the caller's transaction, so that a failure leaves the database as it was."""
    if revision_of(connection) > REVISION:
        raise ConfigurationError("the database was written by a later release")
    # Alembic takes a quarter of a second to import.
    from alembic import command, config

    configuration = config.Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    configuration.set_main_option("script_location", folder.replace("%", "%%"))
    command.upgrade(configuration, "head")
