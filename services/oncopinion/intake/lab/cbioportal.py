"""A cBioPortal study folder, split into each sample's own documents."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from oncopinion.intake.lab.cohorts import Documents, Rows, as_csv, split_variant_list
from oncopinion.intake.lab.context import DIAGNOSIS, SEX, SPECIMEN, other_material
from oncopinion.intake.lab.copy_number_table import sample_columns
from oncopinion.intake.lab.files import one_table, settings_in
from oncopinion.intake.lab.table import is_blank
from oncopinion.intake.lab.tables import is_header
from oncopinion.intake.lab.variant_list import GENE
from oncopinion.knowledge.panels import Panels, find_panel
from oncopinion.platform.errors import UnsupportedDocumentError

STUDY_MARK = "meta_study.txt"
_Record = dict[str, str]
_Files = defaultdict[tuple[str | None, str | None], list[Path]]
_TUMOR_ONLY = ("no", "false", "unmatched")


def split_study(folder: Path, loaded: Panels) -> Documents:
    files: _Files = defaultdict(list)
    for meta in map(settings_in, sorted(folder.glob("meta_*.txt"))):
        kind = meta.get("genetic_alteration_type"), meta.get("datatype")
        files[kind].append(folder / Path(meta.get("data_filename", "")).name)
    if not files["MUTATION_EXTENDED", "MAF"]:
        raise UnsupportedDocumentError("the study has no mutations in MAF")
    samples, patients, used = (
        {record[key]: record for record in _records(files[kind], key) if key in record}
        for kind, key in (
            (("CLINICAL", "SAMPLE_ATTRIBUTES"), "sampleid"),
            (("CLINICAL", "PATIENT_ATTRIBUTES"), "patientid"),
            (("GENE_PANEL_MATRIX", "GENE_PANEL_MATRIX"), "sampleid"),
        )
    )

    def owner(name: str) -> Rows:
        return [("Patient ID", samples.get(name, {}).get("patientid", name))]

    def about_mutations(name: str) -> Rows:
        """A study's mutations are somatic unless it says otherwise."""
        normal = [
            samples.get(name, {}).get(key, "") for key in ("hasmatchednormal", "somaticstatus")
        ]
        return owner(name) + [("Somatic",)] * all(v.lower() not in _TUMOR_ONLY for v in normal)

    documents: Documents = defaultdict(list)
    for path in files["MUTATION_EXTENDED", "MAF"]:
        for name, own in split_variant_list(path, about_mutations).items():
            documents[name] += own
    for name, rows in (*_copy_number(files), *_rearrangements(files)):
        documents[name].append(as_csv(owner(name) + rows))
    in_folder = map(settings_in, folder.glob("*gene_panel*.txt"))
    panels = {one.get("stable_id", ""): one.get("gene_list", "").split() for one in in_folder}
    panels |= {name: genes for name, genes in loaded.current().items() if name not in panels}
    study = {"oncotreecode": settings_in(folder / STUDY_MARK).get("type_of_cancer", "")}
    sequenced = {name for name, row in used.items() if "mutations" in row}
    listed = [
        set(cases.get("case_list_ids", "").split())
        for cases in map(settings_in, folder.glob("case_lists/*.txt"))
        if cases.get("stable_id", "").endswith("_sequenced")
    ]
    for name in {*samples, *documents}:
        sample = samples.get(name, {})
        facts = study | patients.get(sample.get("patientid", ""), {}) | sample
        panel = find_panel(panels, used[name]["mutations"]) if name in sequenced else None
        documents[name].append(_context(name, facts, panel[1] if panel else []))
        if (sequenced and name in used and name not in sequenced) or any(
            name not in cases for cases in listed
        ):
            # It was never sequenced, so its copy number must not pass for a whole report.
            del documents[name][:-1]
    return dict(sorted(documents.items()))


def _copy_number(files: _Files) -> Iterator[tuple[str, Rows]]:
    calls: defaultdict[str, Rows] = defaultdict(list)
    for path in files["COPY_NUMBER_ALTERATION", "DISCRETE"]:
        table = one_table(path, is_header, "a gene and its samples")
        gene = table.columns(GENE)[0]
        for column in sample_columns(table):
            calls[table.titles[column]] += [(row[gene], row[column]) for _, row in table.rows]
    for record in _records(files["COPY_NUMBER_ALTERATION", "DISCRETE_LONG"], "sampleid"):
        calls[record.get("sampleid", "")].append(
            (record.get("hugosymbol", ""), record.get("value", ""))
        )
    for name, rows in calls.items():
        if called := [row for row in rows if not is_blank(row[1])]:
            yield name, [("gene", "GISTIC"), *called]


def _rearrangements(files: _Files) -> Iterator[tuple[str, Rows]]:
    found: defaultdict[str, Rows] = defaultdict(list)
    for record in _records(files["STRUCTURAL_VARIANT", "SV"], "sampleid"):
        genes = [record[key] for key in ("site1hugosymbol", "site2hugosymbol") if key in record]
        first, second, *_ = *dict.fromkeys(genes), "", ""
        inert = not second and "within intron" in record.get("eventinfo", "").lower()
        row = first, second, "fusion", record.get("svstatus", ""), "indeterminate" * inert
        found[record.get("sampleid", "")].append(row)
    for name, rows in found.items():
        yield name, [("gene", "partner", "type", "origin", "result"), *rows]


def _records(paths: list[Path], key: str) -> Iterator[_Record]:
    for table in (one_table(path, lambda keys: key in keys, key) for path in paths):
        for _, row in table.rows:
            yield {k: v for k, v in zip(table.keys, row, strict=True) if not is_blank(v)}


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
