"""The `oncopinion` command. Commands import what they need, so that each starts quickly."""

import gc
import sys

import typer

from oncopinion.cli import audit, knowledge, modeling, models, operations, opinions
from oncopinion.cli.terminal import errors, plain
from oncopinion.platform.errors import InputError, OncopinionError

# A traceback with its local variables would print patient data.
app = typer.Typer(
    help="Explained, audited second opinions for oncology. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    opinions.ask,
    opinions.batch,
    opinions.inspect,
    opinions.show,
    operations.serve,
    operations.migrate,
    operations.backup,
    operations.restore,
    modeling.train,
    modeling.validate,
    modeling.compare,
    modeling.ablate,
):
    app.command()(command)
app.add_typer(audit.commands, name="audit")
app.add_typer(models.commands, name="model")
app.add_typer(knowledge.commands, name="knowledge")


def main() -> None:
    # Parsed JSON is thousands of short-lived containers; at the default of 700, collecting takes
    # longer than reading.
    gc.set_threshold(100_000)
    try:
        app()
    except OncopinionError as error:
        errors.print(plain(f"error: {error} [{error.reason}]", "red"), soft_wrap=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        errors.print(plain(f"error: {error}", "red"), soft_wrap=True)
        sys.exit(1)
