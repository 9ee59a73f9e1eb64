"""How often the checks of scale and of HER2 are right about real tumors. `-s` prints it."""

import numpy as np
import pyarrow.parquet as parquet
import pytest

from oncopinion.bundle.omics.references import Reference
from oncopinion.inference.omics.measurements import misfit
from oncopinion.inference.omics.population import OVEREXPRESSED
from tests.conftest import SHARED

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
