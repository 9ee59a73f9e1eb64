"""An epoch of an exome-wide network, against the same network with masked dense layers."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from time import process_time

import numpy as np
import torch
from torch import nn

from oncopinion.bundle.omics.card import Input
from oncopinion.knowledge.pathways import load_hierarchy
from oncopinion_models.omics import trunks
from oncopinion_models.omics.blocks import Linear, learned_wires
from oncopinion_models.omics.cohort import Cohort, Outcome
from oncopinion_models.omics.fitting import Progress
from oncopinion_models.omics.knowledge import Knowledge
from oncopinion_models.omics.model import fit
from oncopinion_models.omics.recipe import OmicsRecipe
from oncopinion_models.recipe import checked, overridden, read_recipe
from tests.benchmarks.timing import ratio_row

PATIENTS, TARGET = 1000, 5


class MaskedDense(Linear):
    """As the published implementations have it: a full matrix, times a mask of zeros and ones."""

    def __init__(self, edges, shape, start):
        super().__init__()
        sources, targets = torch.tensor(edges).T
        self.mask, weight = torch.zeros(2, shape[1], shape[0])
        self.mask[targets, sources], weight[targets, sources] = 1, start
        self.weight = nn.Parameter(weight)

    def forward(self, x):
        return ((self.weight * self.mask) @ x[0, :, 0])[None, :, None]


def masked_wires(edges, shape, members, units):
    """The layer from inputs to genes stays sparse, as in P-NET: dense, it alone takes 1.5 GB."""
    wires = learned_wires(edges, shape, members, units)
    if len(edges) == shape[0] == 3 * shape[1]:
        return wires
    return MaskedDense(edges, shape, wires.layer.weight.detach().flatten())


def run(masked):
    """An epoch's processor seconds, the last loss, the peak in bytes and the network's size."""
    torch.set_num_threads(1)
    if masked:
        trunks.learned_wires = masked_wires
    knowledge = Knowledge("Reactome", load_hierarchy("reactome"))
    genes = sorted({gene for term in knowledge.hierarchy.values() for gene in term["genes"]})
    layers = "mutation", "amplification", "deletion"
    inputs = [Input(layer=layer, name=gene) for layer in layers for gene in genes]
    random = np.random.default_rng(0)
    values = (random.random((PATIENTS, len(inputs)), np.float32) < 0.02).astype(np.float32)
    outcome = Outcome("classes", ["a", "b"], np.arange(PATIENTS) % 2, np.ones(PATIENTS, bool))
    whole = {
        "knowledge": {"min_genes": 5, "max_depth": None, "exclude": []},
        "inputs": {"min_patients": 1},
        "training": {"members": 1, "epochs": 4, "batch_size": 50},  # P-NET's batch.
    }
    recipe = checked(OmicsRecipe, overridden(read_recipe("pnet"), whole))
    epochs = []
    progress = Progress(lambda epoch, loss, held_out: epochs.append((process_time(), loss)))
    cohort = Cohort(np.arange(PATIENTS).astype(str), inputs, values, outcome)
    fitted = fit(recipe, knowledge, cohort, progress=progress)
    size = f"{len(genes):,} genes and {len(fitted.attribution.nodes):,} pathways"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return median(np.diff([at for at, _ in epochs])), epochs[-1][1], peak, size


def compare_with_masked_dense():
    """Each in a process of its own, so that the peak of memory is its own."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        (ours, loss, peak, size), (peer, peer_loss, peer_peak, _) = pool.map(run, (False, True))
    np.testing.assert_allclose(loss, peer_loss, rtol=0.01)
    row = ratio_row(f"An epoch on {size}; masked dense layers", float(ours), float(peer), TARGET)
    return row, peak, peer_peak
