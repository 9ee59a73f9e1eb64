"""The commands that run the services and look after their state."""

import logging
import os
import signal
import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oncopinion.cli import options
from oncopinion.cli.audit import operator, read_checkpoints
from oncopinion.cli.terminal import errors, plain, say, warn
from oncopinion.platform.errors import IntegrityError

if TYPE_CHECKING:
    from oncopinion.registry.backup import Copied


class Service(StrEnum):
    GATEWAY = "gateway"
    INTAKE = "intake"
    INFERENCE = "inference"
    EXPLANATION = "explanation"
    REGISTRY = "registry"


def serve(
    service: Annotated[Service | None, typer.Argument(help="Run this one alone.")] = None,
) -> None:
    """Run all five services in one process, or one of them."""
    # Requests run side by side. NumPy would add a thread for each of the node's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import uvloop

    from oncopinion import hosting
    from oncopinion.platform.auth import USERS_TOKEN
    from oncopinion.platform.settings import load_settings
    from oncopinion.platform.telemetry import start_logging

    settings = load_settings()
    start_logging(service or "gateway", settings)
    if service not in (None, Service.GATEWAY):
        access = "for the other services"
    elif settings.oidc:
        access = f"tokens from {settings.oidc.issuer}"
    else:
        access = f"token in {settings.private_home() / USERS_TOKEN}"

    def announce(address: str, url: str | None) -> None:
        lines = [f"pages and CDS Hooks at {url}"] if url else []
        for line in (*lines, f"{service or 'gateway'} listening on {address}; {access}"):
            if settings.log_format == "json":
                logging.getLogger(__name__).info("%s", line)
            else:
                errors.print(plain(line), soft_wrap=True)

    uvloop.run(hosting.serve(settings, service and service.value, announce))


def migrate() -> None:
    """Bring the database to this release's tables. The registry also does so at start."""
    from oncopinion.platform.settings import load_settings
    from oncopinion.registry.storage.migrating import REVISION
    from oncopinion.registry.store import Store

    Store(load_settings()).close()
    say(f"The database is at revision {REVISION}.")


def backup(folder: Annotated[Path, typer.Argument(help="A new folder.", file_okay=False)]) -> None:
    """Copy the records, bundles and images. The services may be running."""
    from oncopinion.registry.backup import back_up
    from oncopinion.registry.store import Store

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that no partial copy is left.
    with closing(Store(settings := options.require_records())) as store:
        copied = back_up(store, folder.resolve(), operator(settings))
    key = "not the audit key" if settings.audit_key_file else "the audit key"
    say(f"Backed up {copied.end.sequence} records to {folder}. It holds patient data, and {key}.")
    _report_damage(copied)


def restore(
    folder: Annotated[Path, typer.Argument(help="A backup.", exists=True, file_okay=False)],
    previous: Annotated[
        str | None,
        typer.Option(metavar="HOME|URL", help="The database being replaced, if it can be read."),
    ] = None,
    checkpoints: options.Checkpoints = None,
) -> None:
    """Restore a backup into a new home folder or an empty database, and say what is lost."""
    from oncopinion.platform import actions
    from oncopinion.platform.settings import load_settings
    from oncopinion.registry import backup
    from oncopinion.registry.store import OWNERS, Store

    settings, kept = load_settings(), read_checkpoints(checkpoints)
    copied, losses = backup.restore(settings, folder, operator(settings), kept, previous)
    say(f"Restored. {losses.summary}")
    for entry in losses.entries:
        models = ", ".join(f"{m['name']} {m['version']}" for m in entry.get("models", ()))
        verb = "repeated" if entry in losses.repeated else "lost"
        what = entry["opinion"] if entry["action"].startswith("opinion") else models
        say(f"{verb}: {entry['time']} {entry['action']} {what} by {entry['actor']}")
    with closing(Store(settings)) as store:
        for other in store.other_owners():
            warn(
                f"no image is deleted until you remove {OWNERS}/{other}, once that database is gone"
            )
    if not losses.all_read:
        warn(
            f"any later {actions.MODEL_RECALLED}, {actions.MODEL_ROLLED_BACK} or "
            f"{actions.OPINION_ERASED} that is not listed is undone; repeat it before you serve"
        )
    _report_damage(copied)


def _report_damage(copied: "Copied") -> None:
    if copied.missing_blobs:
        warn(f"{copied.missing_blobs} image(s) or bundle(s) are missing or damaged")
    if copied.fault:
        raise IntegrityError(f"the log was broken when it was backed up: {copied.fault}")
