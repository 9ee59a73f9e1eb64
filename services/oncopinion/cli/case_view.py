"""A Case in the terminal."""

from collections.abc import Iterator, Mapping

from rich.console import Group, RenderableType
from rich.padding import Padding

from oncopinion.cli.terminal import plain, table
from oncopinion.knowledge.naming import name_variant
from oncopinion.knowledge.regions import is_genomic
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1 import image_pb2

_GENES_NAMED = 12


def words(enum_name: str, prefix: str) -> str:
    return enum_name.removeprefix(f"{prefix}_").replace("_", " ").lower()


def heading(text: str) -> RenderableType:
    return Padding(plain(text, "bold"), (1, 0, 0, 0), expand=False)


def paragraph(text: str, style: str = "") -> RenderableType:
    return Padding(plain(text, style), (0, 0, 0, 2), expand=False)


def patient_line(case: pb.Case) -> str:
    patient, specimen = case.patient, case.specimen
    unnamed = f"of sample {specimen.id}" if specimen.id else "not identified"
    name = patient.id or next(iter(patient.identifiers), unnamed)
    sex = words(pb.Sex.Name(patient.sex), "SEX") if patient.sex else "sex not stated"
    if not is_genomic(case):
        return f"Patient {name}, {sex}."
    material = specimen.description or "type not stated"
    site = f" ({specimen.body_site})" if specimen.body_site else ""
    return f"Patient {name}, {sex}. Specimen: {material}{site}."


def findings(
    case: pb.Case, unused: Mapping[int, str], limit: int | None = None
) -> Iterator[RenderableType]:
    yield heading("Findings")
    if not case.variants:
        yield paragraph("None reported.")
        return
    listing = table("Result", "Origin", "VAF", "Remarks", right=(2,))
    # In a long list, what counted comes first.
    ordered = sorted(enumerate(case.variants), key=lambda pair: pair[0] in unused)
    for position, variant in ordered[:limit]:
        remarks = _remarks(variant)
        if position in unused:
            remarks.append(f"not counted: {unused[position]}")
        elif variant.copy_number_level == pb.COPY_NUMBER_LEVEL_NOT_STATED:
            remarks.append("level not stated")
        counts = variant.status == pb.VARIANT_STATUS_PRESENT and position not in unused
        listing.add_row(
            plain(name_variant(variant)),
            words(pb.VariantOrigin.Name(variant.origin), "VARIANT_ORIGIN"),
            f"{variant.vaf:.0%}" if variant.HasField("vaf") else "",
            plain("; ".join(remarks)),
            style="" if counts else "dim",
        )
    yield listing
    yield from _more(len(case.variants), limit)


def _more(count: int, limit: int | None) -> Iterator[RenderableType]:
    if limit and count > limit:
        yield paragraph(f"{count - limit} more; `oncopinion inspect` lists them all.")


def _remarks(variant: pb.Variant) -> list[str]:
    remarks = []
    if variant.status != pb.VARIANT_STATUS_PRESENT:
        remarks.append(words(pb.VariantStatus.Name(variant.status), "VARIANT_STATUS").upper())
    if variant.HasField("copy_number"):
        remarks.append(f"{variant.copy_number:g} copies")
    if variant.significance:
        remarks.append(words(pb.Significance.Name(variant.significance), "SIGNIFICANCE"))
    if variant.kind == pb.VARIANT_KIND_SMALL_VARIANT and not variant.consequence:
        remarks.append("effect on the protein not known")
    return remarks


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
                one.name, value, plain(one.date), plain(one.diagnosis * (len(case.diagnoses) > 1))
            )
        yield listing
        yield from _more(len(case.characteristics), limit)
    if genes := len(case.expression.genes):
        unit = (
            pb.ExpressionUnit.Name(case.expression.unit)
            .rpartition("_")[2]
            .replace("READS", "reads")
        )
        yield heading("Gene expression")
        yield paragraph(f"{genes:,} genes, in {unit}. No shipped model reads it.")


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


def side(laterality: image_pb2.Laterality.ValueType) -> str:
    return words(image_pb2.Laterality.Name(laterality), "LATERALITY") if laterality else ""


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
            listing.add_row(
                words(pb.NoteKind.Name(note.kind), "NOTE_KIND"), plain(source + note.message)
            )
        yield listing
        yield from _more(len(case.notes), limit)


def _tested(case: pb.Case) -> Iterator[RenderableType]:
    yield heading("Tested")
    for region in case.studied:
        what = "The exome" if region.exome else f"{len(region.genes)} gene(s)"
        if 0 < len(region.genes) <= _GENES_NAMED:
            what = ", ".join(region.genes)
        kinds = [words(pb.ChangeType.Name(kind), "CHANGE_TYPE") for kind in region.change_types]
        parts = [
            what + (" and regions not listed" if region.partial else ""),
            f"for {', '.join(kinds) or 'small variants; other kinds of change not stated'}",
            f"(assay {region.assay})" if region.assay else "",
            f"except {', '.join(region.uncalled_genes)}" if region.uncalled_genes else "",
        ]
        yield paragraph(" ".join(filter(None, parts)))
    if not case.studied:
        yield paragraph("Not stated. If you know, give it with --assay.")


def case_view(case: pb.Case) -> RenderableType:
    return Group(
        plain(patient_line(case), "bold"),
        *(diagnoses(case) if is_genomic(case) or case.diagnoses else ()),
        *characteristics(case),
        *((*findings(case, {}), *_tested(case)) if is_genomic(case) else ()),
        *(images(case, {}) if case.studies else ()),
        *notes(case),
    )
