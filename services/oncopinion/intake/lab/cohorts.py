"""A cohort's files, split into each sample's own documents."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import orjson

from oncopinion.intake.formats import identify
from oncopinion.intake.lab.context import DIAGNOSIS, PATIENT, SAMPLE, SEX, SPECIMEN, other_material
from oncopinion.intake.lab.copy_number_table import sample_columns
from oncopinion.intake.lab.table import IsHeader, Table, is_blank, read_tables
from oncopinion.intake.lab.tables import is_header, sections
from oncopinion.intake.lab.variant_list import GENE, fraction_column, is_in_percent
from oncopinion.platform.errors import UnsupportedDocumentError

STUDY_MARK = "meta_study.txt"
Documents = dict[str, list[bytes]]


def split_variant_list(path: Path) -> Documents:
    """A cohort MAF, or any list of findings with a sample or patient column."""
    table = _table(path, is_header)
    column = table.column(f"{SAMPLE} {PATIENT}")
    if column is None:
        raise UnsupportedDocumentError(f"{path.name} has no column of samples to split it by")
    table, *later = sections(table)
    if later:
        raise UnsupportedDocumentError(f"{path.name} has several sections; make it one table")
    titles = list(table.titles)
    if (fractions := fraction_column(table)) is not None and is_in_percent(table, fractions):
        titles[fractions] += " %"  # One sample's values may not show the unit.
    rows = defaultdict(list)
    for line, row in table.rows:
        if is_blank(row[column]):
            raise UnsupportedDocumentError(f"line {line} of {path.name} names no sample")
        rows[row[column]].append(row)
    above = [*table.preamble, [table.heading]]
    return {name: [_text([*above, titles, *own])] for name, own in rows.items()}


def split_study(folder: Path) -> Documents:
    """A cBioPortal study: mutations, discrete copy number, sex, diagnosis and gene panels."""
    files = defaultdict(list)
    for meta in map(_settings, sorted(folder.glob("meta_*.txt"))):
        kind = meta.get("genetic_alteration_type"), meta.get("datatype")
        files[kind].append(folder / Path(meta.get("data_filename", "")).name)
    if not files["MUTATION_EXTENDED", "MAF"]:
        raise UnsupportedDocumentError("the study has no mutations in MAF")
    documents: Documents = defaultdict(list)
    for path in files["MUTATION_EXTENDED", "MAF"]:
        for name, own in split_variant_list(path).items():
            documents[name] += own
    for table in (_table(path, is_header) for path in files["COPY_NUMBER_ALTERATION", "DISCRETE"]):
        gene = table.columns(GENE)[0]
        for column in sample_columns(table):
            if rows := [(r[gene], r[column]) for _, r in table.rows if not is_blank(r[column])]:
                documents[table.titles[column]].append(_text([("gene", "GISTIC"), *rows]))
    samples = _records(files["CLINICAL", "SAMPLE_ATTRIBUTES"], "sampleid")
    patients = _records(files["CLINICAL", "PATIENT_ATTRIBUTES"], "patientid")
    used = _records(files["GENE_PANEL_MATRIX", "GENE_PANEL_MATRIX"], "sampleid")
    panels = {
        panel.get("stable_id"): panel.get("gene_list", "").split()
        for panel in map(_settings, folder.glob("*gene_panel*.txt"))
    }
    study = {"oncotreecode": _settings(folder / STUDY_MARK).get("type_of_cancer", "")}
    sequenced = {name for name, row in used.items() if "mutations" in row}
    for name in {*samples, *documents}:
        sample = samples.get(name, {})
        facts = study | patients.get(sample.get("patientid", ""), {}) | sample
        genes = panels.get(used.get(name, {}).get("mutations"), [])
        documents[name].append(_context(name, facts, genes))
        if sequenced and name in used and name not in sequenced:
            # It was never sequenced, so its copy number must not pass for a whole report.
            del documents[name][:-1]
    return dict(sorted(documents.items()))


def _table(path: Path, header: IsHeader) -> Table:
    tables = []
    for source in identify([path.read_bytes()]):
        source.require_readable()
        tables += read_tables(source, header) if source.format in ("text table", "xlsx") else []
    if len(tables) != 1:
        raise UnsupportedDocumentError(f"{path.name} is not one table with the expected header")
    return tables[0]


def _settings(path: Path) -> dict[str, str]:
    pairs = (line.partition(":") for line in path.read_text("utf-8-sig", "replace").splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _records(paths: list[Path], key: str) -> dict[str, dict[str, str]]:
    tables = (_table(path, lambda keys: key in keys) for path in paths)
    records = (dict(zip(t.keys, row, strict=True)) for t in tables for _, row in t.rows)
    return {record[key]: {k: v for k, v in record.items() if not is_blank(v)} for record in records}


def _text(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _context(name: str, facts: dict[str, str], genes: list[str]) -> bytes:
    """What the clinical files say, as the FHIR that intake reads."""

    def given(keys: str) -> list[str]:
        return [facts[key] for key in keys.split() if key in facts]

    sex = next(iter(given(SEX)), "unknown")
    _, material = other_material(given(SPECIMEN))
    diagnosis = {
        "coding": [{"system": "oncotree", "code": facts["oncotreecode"]}],
        "text": "; ".join(given(DIAGNOSIS.replace("oncotreecode", ""))),
    }
    resources: list[dict[str, Any]] = [
        {"resourceType": "Patient", "id": facts.get("patientid", name), "gender": sex.lower()},
        {"resourceType": "Specimen", "id": name, "type": {"text": material}},
        {"resourceType": "Condition", "code": diagnosis},
    ]
    if genes:
        studied = [
            {"code": {"coding": [{"code": "48018-6"}]}, "valueString": gene} for gene in genes
        ]
        region = {"code": {"coding": [{"code": "53041-0"}]}, "component": studied}
        resources.append({"resourceType": "Observation", "status": "final", **region})
    return orjson.dumps({"resourceType": "Bundle", "entry": [{"resource": r} for r in resources]})
