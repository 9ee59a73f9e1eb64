"""The command that builds a site's reference cohort."""

from pathlib import Path
from typing import Annotated

import typer

from oncopinion.cli.terminal import say, warn


def reference(
    cohort: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            help="A TSV or CSV of genes by tumors, or a folder with a child for each tumor.",
        ),
    ] = None,
    diseases: Annotated[
        list[str] | None,
        typer.Option(
            "--disease", metavar="TYPE", help="The tumors' cancer type, or `any`; repeatable."
        ),
    ] = None,
    unit: Annotated[
        str, typer.Option(help="Of a table: TPM or FPKM; RPM for microRNA; beta or M-value.")
    ] = "",
    log2: Annotated[bool, typer.Option("--log2", help="The table holds log2(x + 1).")] = False,
) -> None:
    """Build the reference that expression is scored against. With no cohort, list those in use."""
    from oncopinion.bundle.omics.references import References
    from oncopinion.cli import reference_cohorts as cohorts
    from oncopinion.platform.settings import load_settings

    settings = load_settings()
    known = References(settings)
    if cohort:
        disease = cohorts.disease_named(diseases or [])
        if cohort.is_dir():
            built = cohorts.from_folder(cohort, disease, settings)
        else:
            built = [cohorts.from_table(cohort, disease, unit, warn, log2=log2)]
        digests = [cohorts.load(one, settings) for one in built]
    elif not (digests := [*known.in_use().values()]):
        say("There is no reference cohort.")
    for digest in digests:
        one = known.get(digest)
        say(f"In use: {one.description}, {len(one.names):,} measured, {digest}")
