"""`oncopinion audit`."""

import re
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
import typer
from google.protobuf.json_format import Parse, ParseError

from oncopinion.cli import options
from oncopinion.cli.model_view import record_line
from oncopinion.cli.terminal import as_json, errors, plain, say, warn
from oncopinion.platform.errors import InputError, IntegrityError
from oncopinion.v1 import audit_pb2 as pb
from oncopinion.v1.registry_pb2 import Caller

if TYPE_CHECKING:
    from oncopinion.platform.settings import Settings

commands = typer.Typer(help="The audit log.", no_args_is_help=True)


@commands.command()
def verify(checkpoints: options.Checkpoints = None, server: options.Server = None) -> None:
    """Check the log, each stored opinion and each bundle."""
    kept = read_checkpoints(checkpoints)
    with options.govern(server, audit=True) as client:
        report = client.call(pb.VerifyAuditRequest(checkpoints=kept)).report
    if not report.intact:
        raise IntegrityError(f"the audit log is broken: {report.fault}")
    say(f"The audit log is intact: {report.head.sequence} records, head {report.head.hash}")
    if kept:
        say(
            f"It holds all {len(kept)} checkpoint(s), up to record {max(c.sequence for c in kept)}."
        )
    else:
        say("Without --checkpoint, the loss of its last records would not show.", "dim")


@commands.command()
def checkpoint(server: options.Server = None) -> None:
    """Print the log's end, signed. Keep the line where this system's operators cannot change it."""
    with options.govern(server, audit=True) as client:
        typer.echo(orjson.dumps(as_json(client.call(pb.MakeCheckpointRequest()).checkpoint)))


@commands.command()
def search(
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="An id, or SYSTEM|VALUE.")
    ] = None,
    actor: Annotated[str | None, typer.Option(help="Who acted.")] = None,
    model: Annotated[str | None, typer.Option(help="NAME, NAME:VERSION or a digest.")] = None,
    opinion: Annotated[str | None, typer.Option(metavar="ID")] = None,
    action: Annotated[str | None, typer.Option(help="Such as `opinion.read`, or `model`.")] = None,
    on: options.On = None,
    since: options.Since = None,
    until: options.Until = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print proto JSON, a record a line.")
    ] = False,
    fhir: Annotated[bool, typer.Option("--fhir", help="Export AuditEvents as NDJSON.")] = False,
    server: options.Server = None,
) -> None:
    """Find or export records. The search is itself audited."""
    asked: dict[str, Any] = {
        "patient": patient,
        "actor": actor,
        "model": model,
        "opinion": opinion,
        "action": action,
    }
    if blank := [name for name, value in asked.items() if value is not None and not value.strip()]:
        raise InputError(f"--{blank[0]} is empty")
    request, found = (
        pb.SearchAuditRequest(as_fhir=fhir, **options.span(on, since, until) | asked),
        0,
    )
    with options.govern(server, audit=True) as client:
        for record in client.search(request):
            found += 1
            if fhir or json:
                typer.echo(record.fhir or orjson.dumps(as_json(record)))
            else:
                typer.echo(plain(record_line(record)).plain)
    errors.print(f"{found} record(s)", style="dim")


@commands.command()
def replay(opinion_id: str, server: options.Server = None) -> None:
    """Compute an opinion again, from its stored case and the versions that gave it."""
    with options.connect(server) as client:
        replays = client.replay(opinion_id)
    for one in replays:
        verdict = f"DIFFERS in {', '.join(one.differences)}" if one.differences else "reproduced"
        say(
            f"{one.model.name} version {one.model.version}: {verdict}. Probabilities moved by "
            f"{one.probability_change:.1g} at most; first on {one.first_run}, "
            f"now on {one.this_run}."
        )
        if one.HasField("recall"):
            warn(f"that version has been recalled: {one.recall.reason}")
    if any(one.differences for one in replays):
        raise typer.Exit(1)


@commands.command()
def erase(
    opinion_ids: Annotated[list[str] | None, typer.Argument(help="Opinions to erase.")] = None,
    expired: Annotated[
        bool, typer.Option("--expired", help="Those past `retention_days`, and stray images.")
    ] = False,
    reason: Annotated[str, typer.Option(help="For the log; nothing about a patient.")] = "",
) -> None:
    """Erase opinions with their images, for good. Their audit records stay."""
    from oncopinion.registry import retention
    from oncopinion.registry.store import Store

    if expired == bool(opinion_ids):
        raise InputError("give opinion ids, or --expired")
    settings = options.require_records()
    with closing(Store(settings)) as store:
        if opinion_ids:
            erased = retention.erase_named(store, opinion_ids, operator(settings), reason)
        else:
            erased = retention.erase_expired(store, operator(settings))
            say(f"Deleted {retention.sweep_pixels(store)} image(s) of no opinion.")
    say(f"Erased {erased} opinion(s).")


def operator(settings: "Settings") -> Caller:
    """Someone who holds the database and the key."""
    from oncopinion.platform.auth import local_caller, own_name

    return local_caller(settings, own_name(settings))


def read_checkpoints(paths: list[Path] | None) -> list[pb.Checkpoint]:
    return [checkpoint for path in paths or () for checkpoint in _checkpoints_in(path)]


def _checkpoints_in(path: Path) -> list[pb.Checkpoint]:
    """Text around them is passed over, such as the rest of a line of the registry's log."""
    try:
        text = path.read_text("utf-8-sig").replace('\\"', '"')  # As quoted in a JSON log.
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as such") from None
    checkpoints = []
    for found in re.finditer(r'\{[^{}]*"(log|signature)"\s*:[^{}]*\}?', text):
        try:
            checkpoints.append(Parse(found[0], pb.Checkpoint()))
        except ParseError:
            line = text.count("\n", 0, found.start()) + 1
            raise InputError(f"line {line} of {path} is not a whole checkpoint") from None
    if not checkpoints:
        raise InputError(f"{path} holds no checkpoint")
    return checkpoints
