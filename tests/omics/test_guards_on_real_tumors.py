"""What the guards and fallbacks of serving do with real tumors. `-s` prints it."""

import asyncio

import numpy as np
import pyarrow.parquet as parquet
import pytest
from sklearn.metrics import roc_auc_score

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.omics.references import Reference
from oncopinion.inference.omics.measurements import misfit
from oncopinion.inference.omics.model import OmicsModel
from oncopinion.inference.omics.population import OVEREXPRESSED
from oncopinion.platform.settings import Settings
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1.opinion_pb2 import Contrast, ModelVersion
from oncopinion_models.omics.recipe import load_recipe
from oncopinion_models.omics.study import load_study
from tests.conftest import SHARED, SHIPPED

pytestmark = pytest.mark.shared
OMICS = SHARED / "omics"


def refused_shares(layer, **faults):
    """Of TCGA's breast tumors, against a reference of 100 others."""
    table = parquet.read_table(OMICS / "tcga_brca_multiomics" / f"{layer}.parquet")
    names = table.column_names[1:]
    logs = np.random.default_rng(1).permutation(np.column_stack([table[n] for n in names]))
    reference = Reference.fit(layer, "", "", names, logs[:100])
    others = logs[100:, [names.index(name) for name in reference.names]]
    shares = {
        name: np.mean([bool(misfit(reference, row)) for row in fault(others)])
        for name, fault in {"unchanged": np.asarray, **faults}.items()
    }
    print(layer, len(others), {name: f"{share:.1%}" for name, share in shares.items()})
    return shares


def times(factor):
    return lambda logs: np.log2(factor * np.maximum(2**logs - 1, 0) + 1)


def test_real_tumors_pass_and_those_on_another_scale_do_not():
    rna = {"logarithms": lambda logs: np.log2(logs.clip(0) + 1), "tenfold": times(10)}
    found = [
        refused_shares("expression", **rna, reversed=np.fliplr, twofold=times(2)),
        refused_shares("mirna", **rna, reversed=np.fliplr),
        refused_shares("methylation", beta_as_m=lambda m: 2**m / (1 + 2**m), reversed=np.fliplr),
    ]

    for shares in found:
        shares.pop("twofold", None)
        assert shares.pop("unchanged") < 0.03
        assert min(shares.values()) > 0.95


def test_overexpression_gives_away_most_her2_positive_tumors():
    status = np.array(parquet.read_table(OMICS / "metabric" / "samples.parquet")["her2_status"])
    levels = parquet.read_table(OMICS / "metabric" / "expression.parquet", columns=["ERBB2"])
    raised = np.array(levels["ERBB2"]) > OVEREXPRESSED

    caught, mistaken = (raised[status == result].mean() for result in ("Positive", "Negative"))

    print(f"HER2-positive {caught:.1%}, HER2-negative {mistaken:.1%}")
    assert (caught > 0.8, mistaken < 0.01) == (True, True)


_CHANGES = {
    "mutation": {"kind": pb.VARIANT_KIND_SMALL_VARIANT},
    "amplification": {
        "kind": pb.VARIANT_KIND_COPY_NUMBER_GAIN,
        "copy_number_level": pb.COPY_NUMBER_LEVEL_AMPLIFICATION,
    },
    "deletion": {
        "kind": pb.VARIANT_KIND_COPY_NUMBER_LOSS,
        "copy_number_level": pb.COPY_NUMBER_LEVEL_DEEP_DELETION,
    },
}


def test_the_prostate_model_serves_its_cards_figure_and_copes_with_less():
    bundle = Bundle.read(SHIPPED.with_name(name := "prostate-metastasis"))
    cohort = load_study(load_recipe(name), SHARED).external["MSK"].aligned(bundle.card.inputs)
    model = OmicsModel(ModelVersion(name=name), bundle, Settings())

    def case(row, layers, stated):
        found = [one for one, value in zip(cohort.inputs, row, strict=True) if value == 1]
        genes = {cohort.inputs[column].name for column in np.flatnonzero(np.isfinite(row))}
        return pb.Case(
            variants=[
                {"gene": one.name, "status": pb.VARIANT_STATUS_PRESENT, **_CHANGES[one.layer]}
                for one in found
                if one.layer in layers
            ],
            studied=[{"genes": genes, "change_types": stated}],
        )

    async def served(layers, stated=()):
        work = [model.assess(case(row, layers, stated), Contrast()) for row in cohort.values]
        answers = [output.assessment.prediction.classes for output in await asyncio.gather(*work)]
        chances = [c.probability for classes in answers for c in classes if c.label == "metastatic"]
        truth = cohort.outcome.values[[bool(classes) for classes in answers]]
        area = roc_auc_score(truth, chances)
        print(
            f"{len(truth)} answered, AUC {area:.3f}, {np.mean(chances):.2f} for {truth.mean():.2f}"
        )
        return area

    both = [pb.CHANGE_TYPE_SMALL_VARIANT, pb.CHANGE_TYPE_COPY_NUMBER]
    stated, unstated, none = (
        asyncio.run(served(*report)) for report in ((_CHANGES, both), (_CHANGES,), (["mutation"],))
    )

    assert stated == pytest.approx(bundle.card.validation["MSK"]["AUC"].value, abs=0.001)
    assert unstated > stated - 0.02
    assert none > 0.55
