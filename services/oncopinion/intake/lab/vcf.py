"""A VCF of one tumor, with or without its normal, annotated by VEP or SnpEff."""

import math
import re
from typing import NamedTuple

from oncopinion.intake.findings import Stated, as_number
from oncopinion.intake.formats import Source
from oncopinion.intake.lab.context import other_material
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.vcf_annotations import Annotations
from oncopinion.platform.errors import (
    MalformedDocumentError,
    MultiplePatientsError,
    UnsupportedDocumentError,
)
from oncopinion.v1 import case_pb2 as pb

_FIXED_COLUMNS, _FIRST_SAMPLE = 8, 9
_NORMAL = re.compile(r"normal|germline|blood|[-_.]N\d?$", re.IGNORECASE)
_TUMOR = re.compile(r"tumou?r|[-_.]T\d?$", re.IGNORECASE)
_GENERIC_NAME = re.compile(r"tumou?r|sample\d?", re.IGNORECASE)
_INHERITED_FRACTION = 0.2


class _Columns(NamedTuple):
    width: int
    tumor: int | None
    normal: int | None


def read_vcf(source: Source) -> Sample:
    sample, annotations, declared = Sample(source), None, {}
    lines = ((n, text.rstrip("\r\n")) for n, text in enumerate(source.lines(), 1) if text.strip())
    for _, text in lines:
        if not text.startswith("##"):
            break
        annotations = annotations or Annotations.from_header(text)
        key, _, value = text[2:].partition("=")
        declared[key] = value
    if not text.upper().startswith("#CHROM\t"):
        raise MalformedDocumentError(f"{source.name} has no tab-separated #CHROM line")
    if annotations is None:
        raise UnsupportedDocumentError(
            f"{source.name} is a VCF without gene annotation; first run VEP (with --vcf --symbol "
            "--hgvs --canonical) or SnpEff on it"
        )
    columns = _columns(sample, text.rstrip("\t").split("\t"), declared)
    for line, text in lines:
        cells = text.split("\t")
        if len(cells) < max(columns.width, _FIXED_COLUMNS):
            raise MalformedDocumentError(f"line {line} of {source.name} is cut short")
        _read_record(sample, line, cells, columns, annotations)
    return sample.finished()


def _columns(sample: Sample, titles: list[str], declared: dict[str, str]) -> _Columns:
    names = dict(enumerate(titles[_FIRST_SAMPLE:], _FIRST_SAMPLE))

    def find(role: str, pattern: re.Pattern[str], rival: re.Pattern[str]) -> int | None:
        found = [n for n, name in names.items() if name == declared.get(f"{role}_sample")] or [
            n for n, name in names.items() if pattern.search(name) and not rival.search(name)
        ]
        return found[0] if len(found) == 1 else None

    tumor, normal = find("tumor", _TUMOR, _NORMAL), find("normal", _NORMAL, _TUMOR)
    others = [n for n in names if n not in (tumor, normal)]
    if tumor is None and len(others) == 1:
        tumor = others.pop()
    if others:
        raise MultiplePatientsError(
            f"{sample.source.name} has samples that are not one tumor and its normal; keep those "
            "two, and name them in ##tumor_sample= and ##normal_sample= lines"
        )
    if tumor is None and normal is not None:
        tumor, normal = normal, None
        sample.case.specimen.kind = pb.SPECIMEN_KIND_NORMAL
    if tumor is not None and (named := other_material([names[tumor]]))[0]:
        sample.case.specimen.kind, sample.case.specimen.description = named
    if tumor is not None and not _GENERIC_NAME.fullmatch(names[tumor]):
        sample.name = names[tumor]
    return _Columns(len(titles), tumor, normal)


def _read_record(
    sample: Sample, line: int, cells: list[str], columns: _Columns, annotations: Annotations
) -> None:
    reference, alternates = cells[3].upper(), cells[4].upper().split(",")
    info = {key: value for key, _, value in (item.partition("=") for item in cells[7].split(";"))}
    tumor, normal = (
        {} if n is None else dict(zip(cells[8].split(":"), cells[n].split(":"), strict=False))
        for n in (columns.tumor, columns.normal)
    )
    if not {cells[6].upper(), tumor.get("FT", ".").upper()} <= {"PASS", "."}:
        sample.note(line, pb.NOTE_KIND_LEFT_OUT, "did not pass the caller's filters")
        return
    for n, alternate in enumerate(alternates):
        fraction = _fraction(tumor, reference, alternate, n)
        if not alternate.isalpha():
            if alternate not in (".", "*", "<NON_REF>", "<*>"):
                sample.note(line, pb.NOTE_KIND_LEFT_OUT, "a structural variant, which is not read")
            continue
        uncalled = "GT" in tumor and not _carries(tumor, n) and not fraction
        if uncalled or _carries(tumor, n) is False or fraction == 0:
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, "not called in the tumor")
            continue
        found = annotations.of_allele(info.get(annotations.key, ""), reference, alternates, n)
        if not any(annotation.matters for annotation in found):
            reason = "does not change a protein" if annotations.key in info else "not annotated"
            sample.note(line, pb.NOTE_KIND_LEFT_OUT, reason)
            sample.lost_result |= annotations.key not in info
        for annotation in filter(lambda annotation: annotation.matters, found):
            genes = sample.genes_in(line, annotation.gene)
            stated = Stated(
                genes=genes,
                unknown_genes=[] if genes else [annotation.gene],
                origin=_origin(info, normal, _fraction(normal, reference, alternate, n), n),
                effects=["SNV", *annotation.effects],
                protein=[annotation.protein],
                coding=[annotation.coding],
                alleles=(reference, alternate),
                position=int(cells[1]) if cells[1].isdecimal() else 0,
                vaf=fraction,
            )
            sample.add(line, stated)


def _carries(values: dict[str, str], n: int) -> bool | None:
    """None where there is no genotype."""
    called = set(re.split("[/|]", values.get("GT", "."))) - {"."}
    return str(n + 1) in called if called else None


def _origin(
    info: dict[str, str], normal: dict[str, str], fraction: float | None, n: int
) -> list[str]:
    if _carries(normal, n) or (fraction or 0) >= _INHERITED_FRACTION:
        return ["germline"]
    # With no normal, a caller's SOMATIC flag is a guess.
    shown_absent = _carries(normal, n) is False or fraction is not None
    return ["somatic"] if shown_absent or (normal and "SOMATIC" in info) else []


def _fraction(values: dict[str, str], reference: str, alternate: str, n: int) -> float | None:
    """From the fields of Mutect2 and GATK, VarScan, or Strelka."""

    def numbers(key: str) -> list[float]:
        return [as_number(part) for part in values.get(key, "").split(",")]

    depths, stated = numbers("AD"), numbers("AF") + [math.nan] * n
    pairs = (
        (depths[n + 1], sum(depths)) if len(depths) > n + 1 else (math.nan, 1),
        (stated[n], 1),
        (depths[0], depths[0] + numbers("RD")[0]),
        *(
            (reads := numbers(altered)[0], reads + numbers(unaltered)[0])
            for altered, unaltered in ((f"{alternate}U", f"{reference}U"), ("TIR", "TAR"))
        ),
    )
    return next((part / whole for part, whole in pairs if whole > 0 and part >= 0), None)
