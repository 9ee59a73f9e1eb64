"""A cohort's rows as the files that a laboratory and a clinic would send."""

import numpy as np

from tests.lab import delimited
from tests.omics.synthetic import DRUGS

UNITS = {"expression": "TPM", "mirna": "RPM", "methylation": "M-value"}


def _layer(cohort, layer):
    """By name, each row's value. RNA is on a linear scale."""
    values = cohort.values.astype(float)
    values = 2**values - 1 if layer in ("expression", "mirna") else values
    return {one.name: values[:, n] for n, one in enumerate(cohort.inputs) if one.layer == layer}


def matrices(cohort):
    """By unit, a table of genes by tumors."""
    return {
        unit: delimited([["", *cohort.patients], *([k, *v] for k, v in found.items())])
        for layer, unit in UNITS.items()
        if (found := _layer(cohort, layer))
    }


def files(cohort, row, diagnosis=""):
    def own(layer):
        return {name: values[row] for name, values in _layer(cohort, layer).items()}

    tables = [
        [["miRNA" if layer == "mirna" else "gene", unit], *own(layer).items()]
        for layer, unit in UNITS.items()
    ]
    mutated = ([gene, "R5*", "somatic"] for gene, found in own("mutation").items() if found)
    tables.append([["gene", "protein change", "origin"], *mutated])
    lost = own("deletion")
    calls = ([g, 2 if up else -2 * int(lost[g])] for g, up in own("amplification").items())
    tables.append([["gene", "GISTIC"], *calls])
    facts = [["Patient ID", cohort.patients[row]], ["Diagnosis", diagnosis]]
    for one, value in zip(cohort.inputs, cohort.values[row], strict=True):
        if one.layer == "clinical":
            said = ("negative", "positive")[int(value)] if one.equals else f"{value:g}"
            facts.append([one.name, said + " mm" * (one.name == "tumor size")])
    bits = [int(bit) for bit, is_set in own("drug").items() if is_set]
    facts += [["Drug", name.title()] for name in DRUGS if DRUGS[name] == bits]
    return [delimited(t) for t in (*tables, [["covariate", "value"], *facts]) if len(t) > 1]


def possible(cohort):
    """The rows that a real report could have: HER2-negative, no gene both gained and lost."""
    lost, fine = _layer(cohort, "deletion"), np.ones(len(cohort), bool)
    for gene, gained in _layer(cohort, "amplification").items():
        fine &= gained * lost[gene] == 0
    return np.flatnonzero(fine & (_layer(cohort, "clinical").get("HER2", 0) == 0))
