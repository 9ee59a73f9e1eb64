"""The commands that run and check the services."""

import logging
from enum import StrEnum
from typing import Annotated

import typer

from oncopinion.cli import options
from oncopinion.cli.terminal import errors, output, plain, table
from oncopinion.platform.errors import IntegrityError, NotFoundError

audit = typer.Typer(help="The audit log.", no_args_is_help=True)
model = typer.Typer(help="Model versions.", no_args_is_help=True)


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
    import uvloop

    from oncopinion import hosting
    from oncopinion.platform.auth import token_path
    from oncopinion.platform.settings import load_settings

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("oncopinion").setLevel(logging.INFO)
    settings = load_settings()

    def announce(address: str) -> None:
        line = f"{service or 'gateway'} listening on {address}; token in {token_path(settings)}"
        errors.print(plain(line), soft_wrap=True)

    uvloop.run(hosting.serve(settings, service and service.value, announce))


@audit.command()
def verify(server: options.Server = None) -> None:
    """Check the hash chain, and each stored opinion against it."""
    if server:
        with options.connect(server) as client:
            report = client.verify_audit()
    else:
        from oncopinion.platform.settings import load_settings
        from oncopinion.registry.service import DATABASE_FILE, RegistryService

        settings = load_settings()
        database = settings.private_home() / DATABASE_FILE
        if not database.exists() or not database.stat().st_size:
            raise NotFoundError(f"there is no audit log in {settings.private_home()}")
        report = RegistryService(settings).verify()
    if not report.intact:
        raise IntegrityError(f"the audit log is broken: {report.fault}")
    typer.echo(f"The audit log is intact: {report.head.sequence} records, head {report.head.hash}")


@model.command("list")
def list_models(server: options.Server = None) -> None:
    """List the models being served, with the device in use."""
    listing = table("Model", "Version", "Device", "Digest")
    with options.connect(server) as client:
        for loaded in client.models():
            version = loaded.model
            listing.add_row(version.name, version.version, loaded.device, version.digest)
    output.print(listing)
