"""Fits one ensemble. Each member has its own initial weights, batches and dropout."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from oncopinion_models.genomic.dataset import Dataset
from oncopinion_models.genomic.network import Layout, PathwayNetwork
from oncopinion_models.genomic.recipe import Network, Training

Indices = NDArray[np.int64]

_PRIOR_PATIENTS = 10
_PASSENGER_RATE = 0.1
_HALF_INFORMATIVE = 20
_LEAST_SCALE = 0.3


def fit_network(
    data: Dataset,
    samples: Indices,
    layout: Layout,
    size: Network,
    training: Training,
    on_epoch: Callable[[float], None] = lambda loss: None,
) -> PathwayNetwork:
    torch.manual_seed(training.seed)
    random = np.random.default_rng(training.seed)
    classes = functional.one_hot(torch.from_numpy(data.labels[samples]), layout.classes).float()
    present = torch.from_numpy(data.features[samples][:, : layout.gene_inputs].toarray() != 0)
    altered = torch.from_numpy(data.altered[samples])
    network = PathwayNetwork(
        layout, size, _input_scale(present.float(), classes), _log_absence(altered.float(), classes)
    )
    network.pathway_dropout, network.head_dropout = training.pathway_dropout, training.head_dropout
    free = [network.head_bias, network.head_context, network.absence_weight]
    decayed = [p for p in network.parameters() if not any(p is other for other in free)]
    optimizer = torch.optim.AdamW(decayed, weight_decay=training.weight_decay, fused=True)
    optimizer.add_param_group({"params": free, "weight_decay": 0})
    steps = -(-len(samples) // training.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        training.learning_rate,
        total_steps=training.epochs * steps,
        pct_start=0.15,
        anneal_strategy="linear",
    )
    weight = torch.tensor([1.0] * (layout.classes - 1) + [training.unsupported_weight])
    rows = data.rows_of(samples)
    unshifted = rows < len(data.labels)
    chance = np.where(
        unshifted,
        training.unshifted_share / unshifted.sum(),
        (1 - training.unshifted_share) / (~unshifted).sum(),
    )
    for _ in range(training.epochs):
        total = 0.0
        for batch in random.choice(rows, (steps, size.members, training.batch_size), p=chance):
            features, tested = _tensors(data, batch, layout.gene_inputs, training.input_dropout)
            labels = torch.from_numpy(data.labels[batch % len(data.labels)])
            loss = functional.cross_entropy(network(features, tested).logits, labels, weight)
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
            total += loss.item()
        on_epoch(total / steps)
    network.freeze()
    return network


def predict_logits(network: PathwayNetwork, data: Dataset, rows: Indices) -> NDArray[np.float32]:
    batches = np.array_split(rows, len(rows) // 128 + 1)
    logits = [network(*_tensors(data, batch[None], 0, 0)).logits.mean(dim=0).T for batch in batches]
    return torch.cat(logits).numpy()


def _tensors(
    data: Dataset, rows: Indices, gene_inputs: int, dropout: float
) -> tuple[Tensor, Tensor]:
    """`rows` is [members, batch]."""
    entries = data.features[rows.ravel()].tocoo()
    kept = (torch.rand(entries.nnz) >= dropout).numpy() / (1 - dropout)
    features = np.zeros((len(rows), entries.shape[1], rows.shape[1]), dtype=np.float32)
    member, column = np.divmod(entries.row, rows.shape[1])
    features[member, entries.col, column] = entries.data * np.where(
        entries.col < gene_inputs, kept, 1
    )
    return torch.from_numpy(features), torch.from_numpy(data.tested[rows]).float()


def _input_scale(present: Tensor, classes: Tensor) -> Tensor:
    """Shrinks the inputs that are spread over the types as chance would spread them (a G-test)."""
    counts = present.T @ classes
    expected = counts.sum(dim=1, keepdim=True) * classes.mean(dim=0)
    statistic = 2 * torch.xlogy(counts, counts / expected.clamp(min=1e-9)).sum(dim=1)
    excess = (statistic - (classes.shape[1] - 1)).clamp(min=0)
    return _LEAST_SCALE + excess / (excess + _HALF_INFORMATIVE)


def _log_absence(altered: Tensor, classes: Tensor) -> Tensor:
    """In two parts, weighted apart: a type's drivers are telling, its passengers less so."""
    counts = torch.einsum("skg,sc->kgc", altered, classes)
    prior = _PRIOR_PATIENTS * altered.mean(dim=0)[:, :, None]
    rates = (counts + prior) / (classes.sum(dim=0) + _PRIOR_PATIENTS)
    as_passenger = torch.log1p(-rates.clamp(max=_PASSENGER_RATE))
    return torch.stack([as_passenger, torch.log1p(-rates.clamp(max=0.9)) - as_passenger], dim=2)
