"""Cohorts and knowledge from files, and the errors that come before training."""

import gzip

import numpy as np
import pytest

from oncopinion.bundle.omics.card import Input
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.omics.knowledge import load_knowledge
from oncopinion_models.omics.outcomes import read_covariate
from oncopinion_models.omics.recipe import KnowledgeSource, Source, Target, load_recipe
from oncopinion_models.omics.study import load_study
from oncopinion_models.omics.tables import read_cohort
from tests.conftest import SHARED
from tests.omics.synthetic import GENES, write_study

RESPONSE = Target(kind="classes", column="response")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text.replace(" | ", "\t"))


def measured(cohort):
    return {
        (str(patient), one.layer, one.name): float(value)
        for patient, row in zip(cohort.patients, cohort.values, strict=True)
        for one, value in zip(cohort.inputs, row, strict=True)
        if not np.isnan(value)
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("expression.csv", b"sample_id,TP53,ERBB2\n007,1.5,2\n08,NA,4\n"),
        ("expression.csv", "\ufeffid;tp53;HER2\r\n08;;4\r\n007;1,5;2\r\n;;\r\n".encode()),
        ("expression.txt", "id\tTP53\tERBB2\r\n007\t1.5\t2\r\n08\t\t4\r\n".encode("utf-16")),
        ("expression.csv", b"#old Mac\rid,TP53,ERBB2\r007,1.5,2\r08,,4\r"),
        ("expression.tsv", b'""\t"TP53"\t"ERBB2"\n"007"\t1.5\t2\n"08"\tNA\t4\n'),
        ("expression.tsv.gz", gzip.compress(b"#\ngene\t007\t08\nTP53\t1.5\t\nERBB2\t2\t4\n")),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    write(tmp_path, {"samples.csv": "Sample ID,Response,ER\n007,yes,Positive\n08,no,\n9,no,\n"})
    source = Source(folder=".", layers=["expression"], clinical={"ER": "er"})
    cohort = read_cohort(source, RESPONSE, tmp_path)
    assert measured(cohort) == {
        ("007", "expression", "TP53"): 1.5,
        ("007", "expression", "ERBB2"): 2,
        ("08", "expression", "ERBB2"): 4,
        ("007", "clinical", "ER"): 1,
    }
    assert (cohort.outcome.labels, list(cohort.outcome.values)) == (["no", "yes"], [1, 0])


def test_a_cbioportal_study(tmp_path):
    def meta(alteration, datatype, name):
        return f"genetic_alteration_type: {alteration}\ndatatype: {datatype}\ndata_filename: {name}"

    write(
        tmp_path,
        {
            "meta_study.txt": "",
            "meta_s.txt": meta("CLINICAL", "SAMPLE_ATTRIBUTES", "s.txt"),
            "meta_p.txt": meta("CLINICAL", "PATIENT_ATTRIBUTES", "p.txt"),
            "meta_m.txt": meta("MUTATION_EXTENDED", "MAF", "m.txt"),
            "meta_c.txt": meta("COPY_NUMBER_ALTERATION", "DISCRETE", "c.txt"),
            "meta_b.txt": meta("METHYLATION", "CONTINUOUS", "b.txt"),
            "meta_e.txt": meta("MRNA_EXPRESSION", "CONTINUOUS", "e.txt"),
            "s.txt": "#Sample | Patient\nSAMPLE_ID | PATIENT_ID\nA1 | A\nB1 | B\nC1 | C\n",
            "p.txt": "PATIENT_ID | OS_MONTHS | OS_STATUS\nC | 3 | 0:LIVING\nA | 7.5 | 1:DECEASED\n"
            "B | 9 | 0:LIVING\n",
            "m.txt": "Hugo_Symbol | Tumor_Sample_Barcode | Variant_Classification\n"
            "TP53 | A1 | Missense_Mutation\nTP53 | B1 | Silent\nTP53 | A1 | Intron\n",
            "case_lists/cases.txt": "stable_id: x_sequenced\ncase_list_ids: A1 | B1",
            "c.txt": "Hugo_Symbol | Entrez_Gene_Id | A1 | C1\nMYC | 4609 | 1 | 2\n",
            "b.txt": "Hugo_Symbol | B1\nMGMT | 0.8\n",
            "e.txt": "Hugo_Symbol | C1\nESR1 | 255\n",
        },
    )
    layers = ["mutation", "amplification", "methylation", "expression"]
    source = Source(folder=".", layers=layers, log2=["expression"])
    cohort = read_cohort(
        source, Target(kind="survival", column="os_months", event="os_status"), tmp_path
    )
    assert measured(cohort) == pytest.approx(
        {
            ("A", "mutation", "TP53"): 1,
            ("B", "mutation", "TP53"): 0,
            ("A", "amplification", "MYC"): 0,
            ("C", "amplification", "MYC"): 1,
            ("B", "methylation", "MGMT"): 2,
            ("C", "expression", "ESR1"): 8,
        }
    )
    assert list(cohort.outcome.values) == [7.5, 9, 3]
    assert list(cohort.outcome.events) == [True, False, False]

    used = meta("GENE_PANEL_MATRIX", "GENE_PANEL_MATRIX", "g.txt")
    write(tmp_path, {"meta_g.txt": used, "g.txt": "SAMPLE_ID | mutations\nA1 | WXS\nB1 | SMALL\n"})
    status = Target(kind="classes", column="os_status")
    with pytest.raises(ConfigurationError, match="does not list the genes of SMALL"):
        read_cohort(source, status, tmp_path)
    write(tmp_path, {"data_gene_panel_small.txt": "stable_id: SMALL\ngene_list: KRAS"})
    found = measured(read_cohort(source, status, tmp_path))
    assert [gene for patient, layer, gene in found if (patient, layer) == ("B", "mutation")] == [
        "KRAS"
    ]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("ER", ["Pos", "Neg"]),
        ("sex", ["F", "M"]),
        ("grade", ["G1", "G2"]),
        ("stage", ["Stage IIB"]),
        ("tumor size", ["1.4", "2.5"]),
    ],
)
def test_a_covariate_that_serving_would_misread_is_refused(name, cells):
    with pytest.raises(ConfigurationError, match="serving"):
        list(read_covariate(name, cells))


@pytest.mark.shared
def test_a_real_cbioportal_study():
    folder = "omics/lab_files/cbioportal/urcc_mskcc_2016"
    source = Source(folder=folder, layers=["mutation", "deletion"], clinical={"age": "AGE"})
    target = Target(kind="survival", column="OS_MONTHS", event="OS_STATUS")
    with pytest.raises(ConfigurationError, match="have `OS_STATUS` but no `OS_MONTHS`"):
        read_cohort(source, target, SHARED)  # The study gives months for the dead alone.
    cohort = read_cohort(source, Target(kind="classes", column="GENDER"), SHARED)
    maf = (SHARED / folder / "data_mutations_extended.txt").read_text().splitlines()
    with_nf2 = {line.split("\t")[15] for line in maf if line.startswith("NF2\t")}
    flags = cohort.aligned([Input(layer="mutation", name="NF2")]).values[:, 0]
    assert len(cohort) == 62
    assert set(cohort.patients[flags == 1]) == with_nf2 != set()


def edit(path, change):
    path.write_text("\n".join(change(path.read_text().splitlines())) + "\n")


def second_as_first(rows):
    return [*rows[:2], rows[2].split(",")[0] + "," + rows[1].split(",", 1)[1], *rows[3:]]


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("own/samples", lambda r: [x.replace("high", "low") for x in r], "has one class only"),
        ("own/samples", lambda r: [*r, r[1]], "1 sample ids in .* are repeats"),
        ("own/samples", lambda r: r[:-3], "3 of the 60 sample ids .* match no row"),
        ("own/samples", lambda r: [x.replace("synthetic-", "") for x in r], "60 of the 60"),
        ("own/samples", lambda r: [*r[:-1], r[-1] + "er"], "1 patients of class"),
        ("own/samples", lambda r: ["sample_id,patient_id,y", *r[1:]], "no column `response`"),
        ("own/samples", lambda r: [*r, "secret,secret"], "Expected 3 columns, got 2$"),
        ("own/samples", lambda r: [], "is not a table"),
        (
            "other/samples",
            lambda r: [x.replace(",p1", ",p0") for x in r],
            "60 patients are in both",
        ),
        ("other/samples", lambda r: [*r[:-1], r[-1] + "er"], "values of no class"),
        ("own/expression", lambda r: [*r, r[1]], "1 sample ids more than once"),
        ("own/expression", second_as_first, "1 profiles appear under several patient ids"),
        ("own/expression", lambda r: [*r[:-1], r[-1] + "x"], "column 28 .* is not all numbers"),
        ("own/expression", lambda r: [*r[:-1], r[-1] + "e3"], "not on a log scale"),
    ],
)
def test_a_faulty_cohort_is_refused_with_its_cause(tmp_path, table, change, message):
    recipe = load_recipe(str(write_study(tmp_path)))
    edit(tmp_path / f"{table}.csv", change)
    with pytest.raises(ConfigurationError, match=message):
        load_study(recipe, tmp_path)


def test_a_training_profile_under_another_id_is_no_test_patient(tmp_path):
    recipe = load_recipe(str(write_study(tmp_path)))
    assert [one.name for one in load_study(recipe, tmp_path).external["other"].inputs] == GENES
    profile = (tmp_path / "own/expression.csv").read_text().splitlines()[1].partition(",")[2]
    edit(tmp_path / "other/expression.csv", lambda r: [r[0], f"synthetic-1-0,{profile}", *r[2:]])
    with pytest.raises(ConfigurationError, match=r"1 profiles .* under other ids"):
        load_study(recipe, tmp_path)


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("gmt", "Repair | url | TP53 | HER2 | \n", {"Repair": ([], ["TP53", "ERBB2"])}),
        (
            "ontology",
            "parent | child | kind\nA | B | default\nA | MYC | gene\nB | HER2 | gene\n",
            {"A": (["B"], ["MYC"]), "B": ([], ["ERBB2"])},
        ),
        (
            "signaling",
            "parent,child\nEGFR,KRAS\nEGFR,MYC\nKRAS,MYC\n",
            {"EGFR": (["protein:KRAS"], ["EGFR", "MYC"]), "KRAS": ([], ["KRAS", "MYC"])},
        ),
        ("network", "a | b\nHER2 | EGFR\n", [("ERBB2", "EGFR")]),
    ],
)
def test_knowledge_formats(tmp_path, kind, text, expected):
    write(tmp_path, {"file": text})
    found = load_knowledge(KnowledgeSource(format=kind, release="Mine 2", path="file"), tmp_path)
    terms = {term["name"]: (term["children"], term["genes"]) for term in found.hierarchy.values()}
    assert (found.release, terms or found.links) == ("Mine 2", expected)


def test_a_root_keeps_its_branch_and_an_unknown_one_is_refused(tmp_path):
    source = KnowledgeSource(format="reactome", release="Reactome", root="R-HSA-73894")
    names = {term["name"] for term in load_knowledge(source, tmp_path).hierarchy.values()}
    assert "Mismatch Repair" in names
    assert "Cell Cycle" not in names
    with pytest.raises(ConfigurationError, match="has no term R-HSA-0"):
        load_knowledge(source.model_copy(update={"root": "R-HSA-0"}), tmp_path)


def test_a_list_of_genes_narrows_the_inputs(tmp_path):
    path = write_study(tmp_path)
    edit(path, lambda lines: ['inputs.genes = "panel.txt"', *lines])
    write(tmp_path, {"panel.txt": "HER2\ntp53\nVHL\n"})
    study = load_study(load_recipe(str(path)), tmp_path)
    assert [one.name for one in study.development.inputs] == ["TP53", "ERBB2"]
