"""Reference cohorts, the encode step, and what an omics bundle must pass."""

import gzip
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from oncopinion.bundle.card import Figure
from oncopinion.bundle.files import CARD, Bundle
from oncopinion.bundle.genomic.card import GRAPH
from oncopinion.bundle.omics.card import Input
from oncopinion.bundle.omics.covariates import Facts
from oncopinion.bundle.omics.encode import Encoder
from oncopinion.bundle.omics.references import References
from oncopinion.bundle.verification import verify_bundle
from oncopinion.cli.main import app
from oncopinion.platform import errors
from oncopinion.platform.settings import Settings
from oncopinion.registry.backup import back_up, restore
from oncopinion.registry.models.policy import hold_to_policy
from oncopinion.registry.store import Store
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1.registry_pb2 import Caller
from tests import fhir
from tests.governance.site import Site
from tests.lab import delimited
from tests.omics.synthetic import GENES, tiny_bundle

TUMORS = [f"tumor {number}" for number in range(30)]
LOGS = np.random.default_rng(0).normal(6, 1, (3, 30))
NAMES = ["ESR1", "HER2", "ENSG00000141510.17"]


def by_gene(values, names=NAMES):
    return [["gene", *TUMORS], *([name, *row] for name, row in zip(names, values, strict=True))]


LINEAR = by_gene(2**LOGS - 1)


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("ONCOPINION_HOME", str(tmp_path / "home"))

    def run(content, *options):
        cohort = tmp_path / "cohort"
        if isinstance(content, dict):
            cohort.mkdir()
            for name, own in content.items():
                (cohort / name).write_bytes(own)
        else:
            cohort.write_bytes(content)
        command = ["knowledge", "reference", str(cohort), "--disease", "breast", *options]
        printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout
        return References(Settings(home=tmp_path / "home")).get(printed.split()[-1])

    return run


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (delimited(LINEAR), ["--unit", "TPM"]),
        (gzip.compress(delimited(zip(*LINEAR, strict=True), ",")), ["--unit", "tpm"]),
        (delimited([TUMORS, *LINEAR[1:]]), ["--unit", "TPM"]),
        (delimited(by_gene(LOGS)), ["--unit", "TPM", "--log2"]),
        (
            delimited([[*r, n or "Entrez_Gene_Id"] for n, r in enumerate(LINEAR)]),
            ["--unit", "TPM"],
        ),
        (
            {
                tumor: delimited([["gene", "TPM"], *([row[0], row[n]] for row in LINEAR[1:])])
                for n, tumor in enumerate(TUMORS, 1)
            },
            [],
        ),
    ],
    ids=["by gene", "by tumor", "as R writes it", "logarithms", "cBioPortal", "a folder"],
)
def test_every_form_of_a_cohort_gives_the_same_reference(build, content, options):
    reference = build(content, *options)

    assert reference.description == "gene expression in TPM of 30 tumors (Breast Cancer)"
    assert reference.names == ["ERBB2", "ESR1", "TP53"]
    assert reference.center == pytest.approx(LOGS.mean(axis=1)[[1, 0, 2]], abs=1e-5)
    assert reference.spread == pytest.approx(LOGS.std(axis=1)[[1, 0, 2]], abs=1e-5)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (LINEAR, [], "give the table's --unit"),
        (LINEAR, ["--unit", "TPM", "--disease", "chest"], "Breast Cancer, Cervical"),
        (LINEAR, ["--unit", "TPM", "--log2"], "leave out --log2"),
        (LINEAR, ["--unit", "beta"], "between 0 and 1"),
        (LINEAR, ["--unit", "RPM"], "no known names"),
        (by_gene(LOGS), ["--unit", "TPM"], "give --log2"),
        (by_gene(LOGS - 6), ["--unit", "TPM", "--log2"], "as scores do"),
        ([row[:11] for row in LINEAR], ["--unit", "TPM"], "this has 10"),
        ([row[:11] + row[1:11] * 2 for row in LINEAR], ["--unit", "TPM"], "this has 10"),
        ([*LINEAR, ["MYC", 1]], ["--unit", "TPM"], "equally long rows"),
    ],
)
def test_a_cohort_that_would_mislead_is_refused(build, rows, options, cause):
    with pytest.raises(errors.InputError, match=cause):
        build(delimited(rows), *options)


def test_references_are_audited_backed_up_and_restored(build, tmp_path):
    build(delimited(LINEAR), "--unit", "TPM")
    old, new, caller = *(Settings(home=tmp_path / n) for n in ("home", "new")), Caller(actor="a")

    with closing(Store(old)) as store:
        back_up(store, tmp_path / "backup", caller)
    restore(new, tmp_path / "backup", caller)

    (digest,) = References(new).in_use().values()
    assert References(new).get(digest).tumors == 30
    (loaded,) = Site(new.home).records(action="reference.load")
    assert loaded.reason == f"gene expression in TPM of 30 tumors (Breast Cancer), {digest}"


@settings(max_examples=30)
@given(st.sets(st.sampled_from(GENES)), st.sets(st.sampled_from(GENES), min_size=1))
def test_only_a_gene_that_was_sequenced_is_read_as_unmutated(sequenced, mutated):
    card = tiny_bundle("pnet").card
    region = [fhir.region(sequenced)] if sequenced else []
    case = fhir.read(*(fhir.variant(gene, "R5*") for gene in mutated), *region)

    encoded = Encoder(card).encode(case, {}, Facts(case, []))

    def inputs(flags):
        return {(card.inputs[n].layer, card.inputs[n].name) for n in np.flatnonzero(flags)}

    assert inputs(encoded.values == 1) == {("mutation", gene) for gene in mutated}
    if len(sequenced | mutated) < 0.8 * len(GENES):
        assert inputs(encoded.values == 0) == {("mutation", gene) for gene in sequenced - mutated}
    assert inputs(encoded.measured) == {("mutation", gene) for gene in sequenced | mutated}


@pytest.mark.parametrize(
    ("name", "results", "value"),
    [
        ("ER", [{"value": "positive", "number": 90}], 1),
        ("ER", [{"value": "negative", "date": "2026"}, {"value": "positive", "date": "2020"}], 0),
        ("ER", [{"value": "negative", "date": "2026"}, {"value": "positive"}], np.nan),
        ("ER", [{"value": "positive", "disputed": True}], np.nan),
        ("ER", [{"value": "positive", "diagnosis": "Uterus"}], np.nan),
        ("tumor size", [{"value": "9 mm", "number": 9}, {"value": "12 mm", "number": 12}], 12),
        ("tumor size", [{"value": ">50 mm"}], np.nan),
        ("age at diagnosis", [{"value": "57 to 58 years"}], 57.5),
        ("grade", [{"value": "high"}], 3),
        ("stage", [{"value": "IIIA"}], 3),
    ],
)
def test_a_clinical_fact_counts_only_if_it_is_clear_and_of_this_cancer(name, results, value):
    case = pb.Case(
        characteristics=[{"name": name} | result for result in results],
        diagnoses=[{"display": "Uterus", "cancer_types": ["Endometrial Cancer"]}],
    )

    found = Facts(case, ["Breast Cancer"]).value(Input(layer="clinical", name=name))

    assert found == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("attribution", {"nodes": []}, "does not fit its graph's node_contributions"),
        ("attribution", {"members": 7}, "members"),
        ("scope", {"cancer_types": ["Brest Cancer"]}, "the cancer types are"),
        ("scope", {"min_measured": {"mirna": 1}}, "none of its inputs"),
        ("head", {"horizon_months": 0.123}, "no rising cumulative hazard"),
    ],
)
def test_a_card_that_does_not_fit_is_rejected(part, change, cause):
    bundle = tiny_bundle("breast-prognosis")
    changed = getattr(bundle.card, part).model_copy(update=change)
    card = bundle.card.model_copy(update={part: changed}).model_dump_json().encode()

    with pytest.raises(errors.IntegrityError, match=cause):
        verify_bundle(Bundle(bundle.files | {CARD: card}), Settings())


def test_figures_from_resampling_will_do_for_approval_and_are_compared():
    def card(value):
        figure = Figure(value=value, low=value - 0.02, high=value + 0.02, patients=900)
        figures = {"cross_validation": {"cross-validation": {"C-index": figure}}}
        return tiny_bundle("breast-prognosis").card.model_copy(update=figures)

    assert "NO other cohort" in " ".join(hold_to_policy(card(0.7), card(0.71), []))
    with pytest.raises(errors.BundleRejectedError, match="clearly worse"):
        hold_to_policy(card(0.6), card(0.7), [])


def test_another_models_graph_fails_the_check_cases():
    files = tiny_bundle("pnet").files | {GRAPH: tiny_bundle("prostate-metastasis").files[GRAPH]}

    with pytest.raises(errors.IntegrityError, match="fails its check cases"):
        verify_bundle(Bundle(files), Settings())
