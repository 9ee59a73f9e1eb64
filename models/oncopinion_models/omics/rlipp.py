"""Relative local improvement in predictive power (Ma et al., Nat Methods 2018)."""

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV

from oncopinion.bundle.omics.scaling import Matrix
from oncopinion_models.omics.cohort import Cohort
from oncopinion_models.omics.model import Fitted
from oncopinion_models.omics.tape import Tape

_MOST_ROWS = 1000
_LEAST_POWER = 0.05  # Keeps the ratio finite for children that predict nothing.


def rlipp(fitted: Fitted, cohort: Cohort) -> dict[str, float]:
    """By node: how much better its state predicts the model's score than its children's do.

    The score is that of the molecular inputs alone, which is the response to an average drug.
    """
    first = np.unique(cohort.patients, return_index=True)[1][:_MOST_ROWS]
    values, measured = map(torch.from_numpy, fitted.encode(cohort.take(first)).values())
    network, tape = fitted.network, Tape()
    measured[:, network.network.molecular :] = 0
    network.run(values, measured, tape)
    score = network.scores(values, measured)[:, -1].numpy()
    nodes = network.network.trunk.nodes
    genes = [source.name for source in fitted.attribution.sources]
    states = dict(zip(genes, tape.marks[0][0].numpy(), strict=False))
    states |= zip((node.id for node in nodes), torch.cat(tape.nodes, 1)[0].numpy(), strict=True)
    return {
        node.id: improvement(
            states[node.id].T, np.concatenate([states[child] for child in node.children]).T, score
        )
        for node in nodes
    }


def improvement(own: Matrix, children: Matrix, score: Matrix) -> float:
    of_node, of_children = (_power(states, score) for states in (own, children))
    return round((of_node - of_children) / max(of_children, _LEAST_POWER), 3)


def _power(states: Matrix, score: Matrix) -> float:
    """Spearman's correlation with a ridge regression's leave-one-out predictions."""
    if not (np.ptp(states, axis=0).any() and np.ptp(score)):
        return 0.0
    ridge = RidgeCV([0.1], store_cv_results=True, scoring=lambda *_: 0.0).fit(states, score)
    return max(float(spearmanr(ridge.cv_results_[:, 0], score).statistic), 0.0)
