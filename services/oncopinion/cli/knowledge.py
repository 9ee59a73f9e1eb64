"""The commands that load and compile knowledge."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from oncopinion.cli.references import reference
from oncopinion.cli.terminal import errors, output, plain, say, table

commands = typer.Typer(
    help="Gene panels, reference cohorts, published evidence and biological knowledge.",
    no_args_is_help=True,
)
commands.command()(reference)


@commands.command()
def panels(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            exists=True, dir_okay=False, help="Tables of panel and gene, or cBioPortal panel files."
        ),
    ] = None,
) -> None:
    """Load panels' gene lists, for use by name with --assay. With no file, list them."""
    from oncopinion.intake.lab.panel_files import read_panels
    from oncopinion.knowledge.panels import Panels
    from oncopinion.platform.settings import load_settings

    settings, loaded = load_settings(), {}
    for path in files or ():
        for name, (genes, unknown) in read_panels(path).items():
            loaded[name] = genes
            if unknown:
                message = (
                    f"{name}: left out, since HGNC has no single such gene: {', '.join(unknown)}"
                )
                errors.print(plain(message, "yellow"))
    known = Panels(settings.home)
    if loaded:
        settings.private_home()
        known.add(loaded)
    listing = table("Panel", "Genes", right=(1,))
    for name, genes in sorted(known.current().items()):
        listing.add_row(plain(name), str(len(genes)))
    output.print(listing if listing.rows else "No panel is loaded.")


@commands.command()
def civic(
    file: Annotated[
        Path | None,
        typer.Argument(exists=True, dir_okay=False, help="CIViC's ClinicalEvidenceSummaries."),
    ] = None,
    release: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d", "%d-%b-%Y", "%Y-%m"],
            metavar="DATE",
            help="The release's date. With no file, it is downloaded from civicdb.org.",
        ),
    ] = None,
) -> None:
    """Load a release of CIViC's evidence. With no argument, name the one in use."""
    from oncopinion.knowledge.civic import releases
    from oncopinion.platform.settings import load_settings

    known, day = releases.Releases(load_settings()), release.date() if release else None
    if file:
        with file.open("rb") as opened:
            content = opened.read(releases.MAX_BYTES + 1)
        in_use = known.add(releases.read_export(content), day or releases.date_in(file.name))
    elif day:
        in_use = known.add(releases.read_export(releases.download(releases.address_of(day))), day)
    elif digest := known.in_use():
        in_use = known.get(digest)
    else:
        say("No release of CIViC is loaded.")
        return
    count = len(in_use.statements)
    say(f"{in_use.name}: {count:,} items, of which {in_use.usable:,} can be matched.")


@commands.command("compile")
def compile_knowledge(
    source: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="Holds hgnc/, reactome/ or loci/.")
    ],
    out: Annotated[Path | None, typer.Option(help="Default: the package's own copy.")] = None,
) -> None:
    """Compile the facts about genes and pathways that ship in the package."""
    from oncopinion.knowledge.genes import compile_hgnc
    from oncopinion.knowledge.loci import compile_loci
    from oncopinion.knowledge.pathways import compile_reactome
    from oncopinion.knowledge.store import COMPILED, save_compiled

    compilers = {
        "hgnc": lambda folder: compile_hgnc(folder / "hgnc.tsv.gz"),
        "reactome": compile_reactome,
        "loci": compile_loci,
    }
    present = {name: compiler for name, compiler in compilers.items() if (source / name).is_dir()}
    if not present:
        raise typer.BadParameter(f"it holds none of {', '.join(compilers)}")
    for name, compiler in present.items():
        typer.echo(f"Wrote {save_compiled(name, compiler(source / name), out or COMPILED)}")
