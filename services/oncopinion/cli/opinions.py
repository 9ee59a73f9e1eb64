"""The commands that read cases and give opinions."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
import typer
from rich.progress import track

from oncopinion.cli import options
from oncopinion.cli.case_view import case_view
from oncopinion.cli.opinion_view import opinion_view
from oncopinion.cli.terminal import as_json, display, errors, plain
from oncopinion.platform.errors import InputError, OncopinionError
from oncopinion.platform.failed_models import has_failed
from oncopinion.platform.files import create_once, open_private
from oncopinion.platform.subjects import is_by_reference
from oncopinion.v1.case_pb2 import Subject
from oncopinion.v1.intake_pb2 import Submission

if TYPE_CHECKING:
    from oncopinion.client import Client


def ask(
    paths: options.Paths = None,
    patient: options.Patient = "",
    fetch: options.Fetch = False,
    studies: options.Studies = None,
    model: options.Model = "",
    assay: options.AssayName = None,
    label: Annotated[str, typer.Option(help="Explain this class, not the top one.")] = "",
    versus: Annotated[str, typer.Option(help="Explain it against this class.")] = "",
    json: options.Json = False,
    report: options.Report = None,
    fhir: options.Fhir = None,
    dicom: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, metavar="DIR", help="Write answers on images as SEG, SR and PNG."
        ),
    ] = None,
    store: Annotated[
        bool, typer.Option("--store", help="Store the SEG and SR in the archive.")
    ] = False,
    request_id: Annotated[
        str, typer.Option(metavar="ID", help="Asking again with this id returns the same opinion.")
    ] = "",
    server: options.Server = None,
) -> None:
    """Give an opinion on one patient."""
    _require_apart([report, fhir], paths or [])
    if dicom:
        dicom.mkdir(mode=0o700, parents=True, exist_ok=True)
    with options.connect(server) as client:
        call = client.ask_with_files if dicom else client.ask
        answer = call(
            *paths or (),
            patient=patient,
            fetch=fetch,
            studies=studies or (),
            model=model,
            assay=options.read_assay(assay),
            label=label,
            versus=versus,
            store=store,
            request_id=request_id,
        )
        opinion, files = answer if isinstance(answer, tuple) else (answer, [])
        display(opinion if json else opinion_view(opinion))
        _write_forms(client, opinion.id, report, fhir)
    if dicom:
        for file in files:
            create_once(dicom / Path(file.name).name, file.content)
        written = f"{len(files)} file(s) written to {dicom}"
        errors.print(
            plain(written if files else "No answer on images, so no files"), soft_wrap=True
        )


def show(
    opinion_id: str,
    json: options.Json = False,
    report: options.Report = None,
    fhir: options.Fhir = None,
    server: options.Server = None,
) -> None:
    """Show an earlier opinion. The read is audited."""
    _require_apart([report, fhir], [])
    with options.connect(server) as client:
        opinion = client.get_opinion(opinion_id)
        display(opinion if json else opinion_view(opinion))
        _write_forms(client, opinion.id, report, fhir)


def _require_apart(outputs: list[Path | None], inputs: list[Path]) -> None:
    written, read = (
        [path.resolve() for path in outputs if path],
        [path.resolve() for path in inputs],
    )
    if len({*written}) < len(written) or any(
        w.is_relative_to(r) and (w == r or w.exists()) for w in written for r in read
    ):
        raise InputError("--report and --fhir each need a file of their own, apart from the input")


def _write_forms(client: "Client", opinion_id: str, report: Path | None, fhir: Path | None) -> None:
    for path, content_of in ((report, client.report), (fhir, client.fhir)):
        if path:
            content = content_of(opinion_id)
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_private(path, "wb") as file:
                file.write(content)
            errors.print(plain(f"Wrote {path}"), soft_wrap=True)


def inspect(
    paths: options.Paths = None,
    patient: options.Patient = "",
    fetch: options.Fetch = False,
    studies: options.Studies = None,
    assay: options.AssayName = None,
    json: options.Json = False,
    server: options.Server = None,
) -> None:
    """Show the case as understood, with all that was left out and why."""
    from oncopinion.client import read_documents

    tested, uids = options.read_assay(assay), studies or ()
    subject = Subject(patient=patient, fetch_record=fetch, study_uids=uids)
    # Only one's own files are read without the services, and so without an audit record.
    if server or is_by_reference(subject, len(contents := read_documents(paths or ()))):
        with options.connect(server) as client:
            case = client.inspect(
                *paths or (), assay=tested, patient=patient, fetch=fetch, studies=uids
            )
    else:
        from oncopinion.intake.submissions import Submissions
        from oncopinion.platform.settings import load_settings

        submission = Submission(assay=tested, subject=subject)
        case = Submissions(load_settings()).read(submission, contents).case
    display(case if json else case_view(case))


def batch(
    cohort: Annotated[
        Path,
        typer.Argument(
            exists=True,
            help="A folder with a child for each patient, a cBioPortal study, or a cohort's MAF.",
        ),
    ],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The JSON Lines file to write.")],
    model: options.Model = "",
    assay: options.AssayName = None,
    server: options.Server = None,
) -> None:
    """Give an opinion on each patient of a cohort."""
    target = out.resolve()
    if target == cohort.resolve():
        raise InputError("--out names the input")
    cases = cases_in(cohort.resolve(), target)
    if not cases:
        raise InputError(f"{cohort} holds no cases")
    counts: Counter[str] = Counter()
    # An earlier file of that name is replaced only by a finished one.
    partial = target.with_name(f".{target.name}.partial")
    with options.connect(server) as client, partial.open("wb") as lines:
        partial.chmod(0o600)
        results = client.ask_each(cases.values(), model=model, assay=options.read_assay(assay))
        progress = track(results, "Cases", total=len(cases), console=errors)
        for result, name in zip(progress, cases, strict=True):
            line: dict[str, object] = {"name": name}
            if isinstance(result, OncopinionError):
                if result.reason in _FAULTS_OF_THE_RUN:
                    raise result
                line["error"] = {"reason": result.reason, "message": str(result)}
                counts["failed"] += 1
            else:
                line["opinion"] = as_json(result)
                answered = any(a.HasField("prediction") for a in result.assessments)
                failed = any(map(has_failed, result.assessments))
                counts["failed" if failed else "answered" if answered else "abstained"] += 1
            lines.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
    partial.replace(target)
    summary = ", ".join(f"{counts[kind]} {kind}" for kind in ("answered", "abstained", "failed"))
    errors.print(plain(f"{summary}; written to {out}"), soft_wrap=True)


def cases_in(cohort: Path, target: Path) -> Mapping[str, Path | list[bytes]]:
    from oncopinion.intake.lab.cbioportal import STUDY_MARK, split_study
    from oncopinion.intake.lab.cohorts import split_variant_list
    from oncopinion.knowledge.panels import Panels
    from oncopinion.platform.settings import load_settings

    if cohort.is_file():
        return split_variant_list(cohort)
    if (cohort / STUDY_MARK).exists():
        return split_study(cohort, Panels(load_settings().home))
    children = sorted(p for p in cohort.iterdir() if p.name[0] != "." and p != target)
    return {os.fsencode(child.name).decode(errors="backslashreplace"): child for child in children}


# Every other case would fail in the same way.
_FAULTS_OF_THE_RUN = (
    "UNAVAILABLE",
    "UNAUTHENTICATED",
    "PERMISSION_DENIED",
    "NOT_FOUND",
    "UNKNOWN_ASSAY",
    "CONFIGURATION",
)
