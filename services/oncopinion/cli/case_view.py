"""A Case in the terminal."""

from collections.abc import Iterator, Mapping

from rich.console import Group, RenderableType
from rich.padding import Padding

from oncopinion.cli.terminal import plain, table
from oncopinion.knowledge.naming import name_variant
from oncopinion.knowledge.regions import is_genomic
from oncopinion.presentation.words import (
    counted_first,
    is_sequenced,
    note_kind,
    origin,
    patient_line,
    profile_lines,
    remarks_on,
    side,
    what_was_tested,
    words,
)
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1 import image_pb2


def heading(text: str) -> RenderableType:
    return Padding(plain(text, "bold"), (1, 0, 0, 0), expand=False)


def paragraph(text: str, style: str = "") -> RenderableType:
    return Padding(plain(text, style), (0, 0, 0, 2), expand=False)


def findings(
    case: pb.Case, unused: Mapping[int, str], limit: int | None = None
) -> Iterator[RenderableType]:
    yield heading("Findings")
    if not case.variants:
        yield paragraph("None reported.")
        return
    listing = table("Result", "Origin", "VAF", "Remarks", right=(2,))
    for position, variant in counted_first(case, unused)[:limit]:
        remarks = remarks_on(variant, unused.get(position))
        counts = variant.status == pb.VARIANT_STATUS_PRESENT and position not in unused
        listing.add_row(
            plain(name_variant(variant)),
            origin(variant),
            f"{variant.vaf:.0%}" if variant.HasField("vaf") else "",
            plain("; ".join(remarks)),
            style="" if counts else "dim",
        )
    yield listing
    yield from _more(len(case.variants), limit)


def _more(count: int, limit: int | None) -> Iterator[RenderableType]:
    if limit and count > limit:
        yield paragraph(f"{count - limit} more; `oncopinion inspect` lists them all.")


def diagnoses(case: pb.Case) -> Iterator[RenderableType]:
    yield heading("Recorded diagnosis")
    for diagnosis in case.diagnoses:
        category = words(pb.DiagnosisCategory.Name(diagnosis.category), "DIAGNOSIS_CATEGORY")
        meaning = " or ".join(diagnosis.cancer_types) or category
        source = words(pb.DiagnosisSource.Name(diagnosis.source), "DIAGNOSIS_SOURCE")
        yield paragraph(f"{diagnosis.display} ({meaning}; from the {source})")
    if not case.diagnoses:
        yield paragraph("None recorded.")


def characteristics(case: pb.Case, limit: int | None = None) -> Iterator[RenderableType]:
    if case.characteristics:
        yield heading("On record")
        listing = table("", "", "", "")
        for one in case.characteristics[:limit]:
            value = plain(one.value + " (disputed)" * one.disputed)
            listing.add_row(
                plain(one.name),
                value,
                plain(one.date),
                plain(one.diagnosis * (len(case.diagnoses) > 1)),
            )
        yield listing
        yield from _more(len(case.characteristics), limit)
    if profiles := profile_lines(case):
        yield heading("Profiles")
        yield from (paragraph(f"{line}.") for line in profiles.values())


def images(
    case: pb.Case, unused: Mapping[int, str], limit: int | None = None
) -> Iterator[RenderableType]:
    yield heading("Images")
    if not case.images:
        yield paragraph("None.")
        return
    dates = {study.uid: study.date for study in case.studies}
    listing = table("", "From", "Date", "Shows", "Size", "Remarks", right=(0,))
    for position, image in enumerate(case.images[:limit]):
        shows = [image.modality or "no modality", side(image.laterality), image.body_part.lower()]
        remarks = (
            [f"set aside: {unused[position]}"] if position in unused else _image_remarks(image)
        )
        listing.add_row(
            str(position + 1),
            plain(image.source),
            dates.get(image.study_uid, ""),
            plain(" ".join(filter(None, shows))),
            " x ".join(map(str, image.shape)),
            plain("; ".join(remarks)),
            style="dim" if position in unused else "",
        )
    yield listing
    yield from _more(len(case.images), limit)


def _image_remarks(image: image_pb2.Image) -> list[str]:
    mm = [image.placement.slice_mm, image.spacing.row_mm, image.spacing.column_mm]
    sizes = " x ".join(f"{size:.3g}" for size in mm if size)
    remarks = [f"{sizes} mm" if image.HasField("spacing") else "no scale"]
    if image.ultrasound_mode:
        mode = words(image_pb2.UltrasoundMode.Name(image.ultrasound_mode), "ULTRASOUND_MODE")
        return [*remarks, mode.replace("b mode", "B-mode")]
    return [*remarks, f"values {image.min_value:.6g} to {image.max_value:.6g}"]


def notes(case: pb.Case, limit: int | None = None) -> Iterator[RenderableType]:
    if case.notes:
        yield heading("Notes on the documents")
        listing = table("", "")
        for note in case.notes[:limit]:
            source = f"{note.source}: " if note.source else ""
            listing.add_row(note_kind(note), plain(source + note.message))
        yield listing
        yield from _more(len(case.notes), limit)


def _tested(case: pb.Case) -> Iterator[RenderableType]:
    yield heading("Tested")
    yield from map(
        paragraph, what_was_tested(case) or ["Not stated. If you know, give it with --assay."]
    )


def case_view(case: pb.Case) -> RenderableType:
    return Group(
        plain(patient_line(case), "bold"),
        *(diagnoses(case) if is_genomic(case) or case.diagnoses else ()),
        *characteristics(case),
        *((*findings(case, {}), *_tested(case)) if is_sequenced(case) else ()),
        *(images(case, {}) if case.studies else ()),
        *notes(case),
    )
