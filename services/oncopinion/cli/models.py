"""`oncopinion model`."""

from pathlib import Path
from typing import Annotated

import typer
from google.protobuf.message import Message

from oncopinion.cli import model_view as view
from oncopinion.cli import options
from oncopinion.cli.health_view import health_view
from oncopinion.cli.terminal import display, plain, say, warn
from oncopinion.platform.errors import OncopinionError
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.gateway_pb2 import ListModelsRequest, ListModelsResponse
from oncopinion.v1.opinion_pb2 import ModelVersion

commands = typer.Typer(help="Model versions.", no_args_is_help=True)

Reason = Annotated[str, typer.Option(help="For the audit log; nothing about a patient.")]
AnyName = Annotated[str, typer.Argument(help="Default: all models.", show_default=False)]


@commands.command("list")
def list_versions(
    name: AnyName = "", json: options.Json = False, server: options.Server = None
) -> None:
    """List versions, with their stage and the device on which a replica has loaded them."""
    with options.govern(server) as client:
        listed = client.call(pb.ListVersionsRequest(name=name))
    if json:
        display(listed)
        return
    try:
        with options.connect(server) as replica:
            loaded = replica.call(ListModelsRequest())
    except OncopinionError as error:
        loaded = ListModelsResponse(problems=[str(error)])
    devices = {one.model.digest: one.device for one in loaded.models}
    display(view.versions_view(listed.versions, devices))
    for problem in loaded.problems:
        warn(problem)


@commands.command()
def show(name: str, version: str, server: options.Server = None) -> None:
    """Show a version, with its whole digest and what its checks found."""
    with options.govern(server) as client:
        _print(client.call(pb.ListVersionsRequest(name=name, version=version)).versions[0])


@commands.command()
def register(
    folder: Annotated[Path, typer.Argument(help="A bundle.", exists=True, file_okay=False)],
    json: options.Json = False,
    server: options.Server = None,
) -> None:
    """Check a bundle, and give it a version."""
    with options.govern(server) as client:
        _report(client.register(folder), json=json)


@commands.command()
def approve(
    name: str,
    version: str,
    digest: Annotated[str, typer.Option(help="The whole digest of the bundle that you examined.")],
    reason: Reason = "",
    json: options.Json = False,
    server: options.Server = None,
) -> None:
    """Approve a version that someone else registered."""
    model = ModelVersion(name=name, version=version, digest=digest)
    _step(pb.ApproveVersionRequest(model=model, reason=reason), json, server)


@commands.command()
def shadow(
    name: str,
    version: str,
    stop: Annotated[bool, typer.Option("--stop", help="Stop running it.")] = False,
    reason: Reason = "",
    json: options.Json = False,
    server: options.Server = None,
) -> None:
    """Run an approved version beside the champion. Its answers reach no patient's opinion."""
    model = ModelVersion(name=name, version=version)
    _step(pb.ShadowVersionRequest(model=model, reason=reason, stop=stop), json, server)


@commands.command()
def compare(
    name: str,
    version: Annotated[str, typer.Argument(help="Default: the shadow.", show_default=False)] = "",
    json: options.Json = False,
    server: options.Server = None,
) -> None:
    """Show where a shadow disagrees with the champion."""
    with options.govern(server) as client:
        found = client.call(pb.CompareShadowRequest(model=ModelVersion(name=name, version=version)))
    display(found if json else view.comparison_view(found))


@commands.command()
def promote(
    name: str,
    version: str,
    reason: Reason = "",
    json: options.Json = False,
    server: options.Server = None,
) -> None:
    """Make an approved version the champion. Replicas follow within seconds."""
    model = ModelVersion(name=name, version=version)
    _step(pb.PromoteVersionRequest(model=model, reason=reason), json, server)


@commands.command()
def rollback(
    name: str, reason: Reason = "", json: options.Json = False, server: options.Server = None
) -> None:
    """Return to the champion before this one."""
    _step(pb.RollBackModelRequest(model=ModelVersion(name=name), reason=reason), json, server)


@commands.command()
def retire(
    name: str, reason: Reason = "", json: options.Json = False, server: options.Server = None
) -> None:
    """Take a model out of service, with no mark on its opinions."""
    _step(pb.RetireModelRequest(model=ModelVersion(name=name), reason=reason), json, server)


@commands.command()
def recall(
    name: str,
    version: str,
    reason: Annotated[str, typer.Option(help="Shown with each of its opinions from now on.")],
    server: options.Server = None,
) -> None:
    """End a version for good, and list the opinions that it gave."""
    model = ModelVersion(name=name, version=version)
    with options.govern(server) as client:
        _report(client.call(pb.RecallVersionRequest(model=model, reason=reason)).change, json=False)
        versions = client.call(pb.ListVersionsRequest(name=name)).versions
    if all(one.stage != pb.STAGE_CHAMPION for one in versions):
        warn(f"{name} has no champion now; see `oncopinion model rollback` and `promote`")
    opinions(name, version, server)


@commands.command()
def opinions(name: str, version: str, server: options.Server = None) -> None:
    """List the opinions that a version gave, with who asked for each."""
    count = 0
    with options.govern(server) as client:
        for record in client.opinions_of(name, version):
            count += 1
            typer.echo(plain(view.record_line(record)).plain)
    say(f"It gave {count} opinion(s).")


@commands.command()
def history(
    name: AnyName = "",
    on: options.On = None,
    since: options.Since = None,
    until: options.Until = None,
    json: options.Json = False,
    server: options.Server = None,
) -> None:
    """Show what was live when, and who decided it."""
    request = pb.GetHistoryRequest(name=name, **options.span(on, since, until))
    with options.govern(server) as client:
        found = client.call(request)
    if json:
        display(found)
    else:
        for line in view.history_lines(found):
            say(line)


@commands.command()
def monitor(
    name: AnyName = "",
    version: Annotated[str, typer.Argument(help="Default: the champion.", show_default=False)] = "",
    organization: Annotated[str, typer.Option(help="Default: all together.")] = "",
    patients: Annotated[int, typer.Option(min=50, max=5000, help="The latest so many.")] = 500,
    json: options.Json = False,
    server: options.Server = None,
) -> None:
    """Show drift, and accuracy on confirmed diagnoses, against the card."""
    model = ModelVersion(name=name, version=version)
    request = pb.MonitorModelRequest(model=model, organization=organization, patients=patients)
    with options.govern(server) as client:
        found = client.call(request)
    if json:
        display(found)
        return
    for health in found.models:
        display(health_view(health))
    if not found.models:
        say("No model is in service.")


@commands.command()
def check(server: options.Server = None) -> None:
    """Flag what was changed directly in MLflow, and put it back."""
    with options.govern(server) as client:
        flags = client.call(pb.CheckMlflowRequest()).flags
    for flag in flags:
        say(f"Flagged: {flag}")
    if flags:
        say("What was changed in MLflow has been put back.")
        raise typer.Exit(1)
    say("MLflow agrees with the registry. Earlier flags are in `oncopinion model history`.")


def _step(request: Message, json: bool, server: str | None) -> None:
    with options.govern(server) as client:
        _report(client.call(request).change, json=json)


def _report(change: pb.Change, *, json: bool) -> None:
    if json:
        display(change.version)
    else:
        _print(change.version)
    for warning in change.warnings:
        warn(warning)


def _print(version: pb.Version) -> None:
    for line in view.version_lines(version):
        say(line)
