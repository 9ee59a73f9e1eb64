"""A cohort's tables, read as the Cases that intake would give."""

import csv
import gzip
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as parquet

from oncopinion.knowledge.genes import gene_names
from oncopinion.knowledge.hgvs import parse_protein_change
from oncopinion.platform.errors import ConfigurationError
from oncopinion.v1 import case_pb2 as pb

_CONSEQUENCES = {
    "Missense_Mutation": pb.CONSEQUENCE_MISSENSE,
    "Nonsense_Mutation": pb.CONSEQUENCE_STOP_GAINED,
    "Frame_Shift_Del": pb.CONSEQUENCE_FRAMESHIFT,
    "Frame_Shift_Ins": pb.CONSEQUENCE_FRAMESHIFT,
    "Splice_Site": pb.CONSEQUENCE_SPLICE_SITE,
    "Splice_Region": pb.CONSEQUENCE_SPLICE_SITE,
    "In_Frame_Del": pb.CONSEQUENCE_INFRAME_INDEL,
    "In_Frame_Ins": pb.CONSEQUENCE_INFRAME_INDEL,
    "Translation_Start_Site": pb.CONSEQUENCE_START_LOST,
    "Nonstop_Mutation": pb.CONSEQUENCE_STOP_LOST,
    "5'Flank": pb.CONSEQUENCE_PROMOTER,
    "Silent": pb.CONSEQUENCE_SYNONYMOUS,
}
_SEXES = {"Female": pb.SEX_FEMALE, "Male": pb.SEX_MALE}
_COPY_NUMBER_CALLS = {
    2: (pb.VARIANT_KIND_COPY_NUMBER_GAIN, pb.COPY_NUMBER_LEVEL_AMPLIFICATION),
    -2: (pb.VARIANT_KIND_COPY_NUMBER_LOSS, pb.COPY_NUMBER_LEVEL_DEEP_DELETION),
}


@dataclass(frozen=True)
class Sample:
    patient: str
    is_first: bool
    tumor_type: str
    cancer_type: str
    case: pb.Case


@dataclass(frozen=True)
class Cohort:
    genes: list[str]
    samples: list[Sample]


def read_cohort(folder: Path, panels: dict[str, set[str]]) -> Cohort:
    """Read `samples`, `mutations` and `variants`, and `cna` and `fusions` where they exist."""
    if not (folder / "samples.parquet").exists():
        raise ConfigurationError(f"{folder} has no samples.parquet; see docs/training.md")
    genes = parquet.read_schema(folder / "mutations.parquet").names[1:]
    findings: defaultdict[str, list[pb.Variant]] = defaultdict(list)
    change_types = []
    for table, change_type, read in (
        ("variants", pb.CHANGE_TYPE_SMALL_VARIANT, _small_variants),
        ("cna", pb.CHANGE_TYPE_COPY_NUMBER, _copy_number_events),
        ("fusions", pb.CHANGE_TYPE_FUSION, _fusions),
    ):
        if (path := folder / f"{table}.parquet").exists():
            change_types.append(change_type)
            for sample_id, variant in read(parquet.read_table(path)):
                variant.status = pb.VARIANT_STATUS_PRESENT
                variant.origin = pb.VARIANT_ORIGIN_SOMATIC
                findings[sample_id].append(variant)
    rows = parquet.read_table(folder / "samples.parquet").to_pylist()
    tested = {name: [gene for gene in genes if gene in panel] for name, panel in panels.items()}
    samples = [
        Sample(
            patient=row["patient_id"],
            is_first=row.get("first_sample", True),
            tumor_type=row["tumor_type"],
            cancer_type=row.get("cancer_type", row["tumor_type"]),
            case=pb.Case(
                patient=pb.Patient(
                    id=row["patient_id"], sex=_SEXES.get(row["sex"], pb.SEX_UNSPECIFIED)
                ),
                variants=findings[row["sample_id"]],
                studied=[
                    pb.StudiedRegion(
                        genes=tested[row["panel"]] if "panel" in row else genes,
                        change_types=change_types,
                    )
                ],
                specimen=pb.Specimen(kind=pb.SPECIMEN_KIND_TUMOR),
            ),
        )
        for row in rows
    ]
    return Cohort(genes, samples)


def assign_parts(samples: Sequence[Sample], parts: int, salt: str) -> list[int]:
    """Deal patients into equal parts, by type. All samples of a patient share a part."""
    types = {s.patient: (s.tumor_type, s.cancer_type) for s in samples if s.is_first}
    order = sorted(types, key=lambda p: (types[p], hashlib.sha256(f"{salt}{p}".encode()).digest()))
    part = {patient: position % parts for position, patient in enumerate(order)}
    return [part[sample.patient] for sample in samples]


def read_panels(table: Path) -> dict[str, set[str]]:
    """Gene panels by name, from a gzipped table with the columns `panel` and `symbol`."""
    panels = defaultdict(set)
    with gzip.open(table, "rt", encoding="utf-8") as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            panels[row["panel"]].add(gene_names().by_name(row["symbol"]) or row["symbol"])
    return dict(panels)


def _small_variants(table: Any) -> Iterable[tuple[str, pb.Variant]]:
    for row in table.to_pylist():
        variant = pb.Variant(
            gene=row["gene"],
            kind=pb.VARIANT_KIND_SMALL_VARIANT,
            consequence=_CONSEQUENCES.get(row["variant_classification"], pb.CONSEQUENCE_NON_CODING),
            reference_allele=row.get("ref", "").strip("-"),
            alternate_allele=row.get("alt", "").strip("-"),
        )
        if change := parse_protein_change(row["hgvsp_short"] or ""):
            variant.protein_change, variant.codon = change.short, change.codon
        if row.get("t_alt_count") and row.get("t_ref_count") is not None:
            variant.vaf = row["t_alt_count"] / (row["t_alt_count"] + row["t_ref_count"])
        yield row["sample_id"], variant


def _copy_number_events(table: Any) -> Iterable[tuple[str, pb.Variant]]:
    sample_ids = table["sample_id"].to_pylist()
    for gene in table.column_names[1:]:
        calls = table[gene].to_numpy()
        for row in np.flatnonzero(np.abs(calls) == 2):
            kind, level = _COPY_NUMBER_CALLS[int(calls[row])]
            yield sample_ids[row], pb.Variant(gene=gene, kind=kind, copy_number_level=level)


def _fusions(table: Any) -> Iterable[tuple[str, pb.Variant]]:
    """The table has a row for each partner; a rearrangement within one gene has one row."""
    partners: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for row in table.to_pylist():
        if gene := gene_names().by_name(row["gene"]):
            partners[row["sample_id"], row["fusion"]][gene] = None
    for (sample_id, _), (gene, *others) in partners.items():
        partner = others[0] if others else ""
        yield sample_id, pb.Variant(gene=gene, kind=pb.VARIANT_KIND_FUSION, partner=partner)
