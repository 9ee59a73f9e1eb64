"""Fits an ensemble. Each member holds out a fold of patients, for stopping and for calibration."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from oncopinion.platform.files import open_private
from oncopinion_models.omics.autoencoder import Autoencoder
from oncopinion_models.omics.cohort import Cohort
from oncopinion_models.omics.network import Network
from oncopinion_models.omics.recipe import Training
from oncopinion_models.omics.tape import Tape

MIN_FOLDS = 5
# A few covariates need little shrinking, and must be learned before the genes can stand in.
_DIRECT_PENALTY, _DIRECT_RATE = 0.01, 3


@dataclass(frozen=True)
class Progress:
    on_epoch: Callable[[int, float, float], None] = lambda epoch, loss, held_out: None
    checkpoint: Path | None = None  # Written after each epoch, and resumed from.


@dataclass(frozen=True)
class Examples:
    kind: str
    x: Tensor  # [rows, inputs], scaled.
    measured: Tensor
    targets: Tensor
    events: Tensor
    assay_of_input: Tensor  # Inputs of one number go missing together.

    def loss(self, scores: Tensor, rows: Tensor) -> Tensor:
        """Of `scores` [members, labels, batch] for `rows` [members, batch]: the mean."""
        targets = self.targets[rows]
        if self.kind == "classes":
            return functional.cross_entropy(scores, targets.long())
        if self.kind == "regression":
            return functional.mse_loss(scores[:, 0], targets) / 2
        return cox_loss(scores[:, 0], targets, self.events[rows])


def cox_loss(scores: Tensor, months: Tensor, events: Tensor) -> Tensor:
    """The negative partial log likelihood for each patient, with Breslow's rule for ties."""
    earlier, order = (-months).sort(dim=1)
    scores, events = scores.gather(1, order), events.gather(1, order)
    last_tied = torch.searchsorted(earlier, earlier, right=True) - 1
    return ((scores.logcumsumexp(dim=1).gather(1, last_tied) - scores) * events).mean()


def deal_folds(cohort: Cohort, folds: int, seed: int) -> NDArray[np.intp]:
    """Each row's fold: by patient, and evenly by class or event."""
    _, first, patient = np.unique(cohort.patients, return_index=True, return_inverse=True)
    outcome = cohort.outcome
    strata = (outcome.values if outcome.kind == "classes" else outcome.events)[first]
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), strata))
    fold: NDArray[np.intp] = (np.argsort(order) % folds)[patient]
    return fold


def train(
    network: Network, data: Examples, fold: NDArray[np.intp], plan: Training, progress: Progress
) -> tuple[Tensor, Tensor]:
    """Leaves the weights of the best epoch. Returns held-out rows, and their scores less bias."""
    named = {name: p for name, p in network.named_parameters() if p.requires_grad}
    groups = [
        ([p for name, p in named.items() if name.split(".")[0] not in ("direct", "bias")], 1.0, 1),
        (
            [p for name, p in named.items() if name.startswith("direct")],
            _DIRECT_PENALTY,
            _DIRECT_RATE,
        ),
        ([network.bias], 0, _DIRECT_RATE),
    ]
    optimizer = torch.optim.Adam([{"params": own} for own, _, _ in groups], fused=True)
    anchors = [(p, p.detach().clone(), plan.penalty * by) for own, by, _ in groups for p in own]
    gates = [p for name, p in named.items() if plan.sparsity and name.startswith("trunk.genes")]
    anchors = [anchor for anchor in anchors if not any(anchor[0] is gate for gate in gates)]
    members = range(network.members)
    own_rows = [np.flatnonzero(fold != member) for member in members]
    held_out = [data.x.new_tensor(np.flatnonzero(fold == m), dtype=torch.long) for m in members]
    steps = math.ceil(max(map(len, own_rows)) / plan.batch_size)
    size = math.ceil(max(map(len, own_rows)) / steps)
    state: dict[str, Any] = {"epoch": 0, "lowest": math.inf, "best": network.state_dict()}
    if progress.checkpoint and progress.checkpoint.exists():
        state = torch.load(progress.checkpoint, data.x.device, weights_only=True)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
    for epoch in range(state["epoch"], plan.epochs):
        # Seeded by the epoch, so that a resumed run ends where an unbroken one would.
        random = np.random.default_rng([plan.seed, epoch])
        torch.manual_seed(int(random.integers(1 << 31)))
        drawn = np.stack([np.resize(random.permutation(r), (steps, size)) for r in own_rows], 1)
        for group, (_, _, rate) in zip(optimizer.param_groups, groups, strict=True):
            group["lr"] = plan.learning_rate * rate * (1 - epoch / plan.epochs)
        total = data.x.new_zeros(())
        network.train()
        for rows in data.x.new_tensor(drawn, dtype=torch.long):
            optimizer.zero_grad()
            total += _backward(network, data, rows, plan, gates) / steps
            for weight, start, penalty in anchors:
                if weight.grad is not None:
                    weight.grad.add_(weight.detach() - start, alpha=penalty)
            optimizer.step()
            network.constrain()
        scores = _held_out_scores(network, data, held_out)
        losses = zip(scores, network.bias.detach(), held_out, strict=True)
        loss = float(sum(data.loss((s + b)[None], r[None]) for s, b, r in losses)) / len(members)
        if loss < state["lowest"]:
            state |= {"lowest": loss, "best": copy.deepcopy(network.state_dict())}
        state["epoch"] = epoch + 1
        if progress.checkpoint:
            now = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            _save(state | now, progress.checkpoint)
        progress.on_epoch(epoch + 1, float(total), loss)
    network.load_state_dict(state["best"])
    return torch.cat(held_out), torch.cat(_held_out_scores(network, data, held_out), dim=1)


def _backward(
    network: Network, data: Examples, rows: Tensor, plan: Training, gates: Sequence[Tensor]
) -> Tensor:
    molecular, tape = network.molecular, Tape()
    clean = _columns(data.x, rows)
    x = clean.clone()
    if plan.missing:
        shown = torch.rand_like(x[:, : int(data.assay_of_input.max()) + 1]) >= plan.missing
        x *= shown[:, data.assay_of_input]
    if plan.dropout:
        x[:, :molecular] *= torch.rand_like(x[:, :molecular]).ge_(plan.dropout) / (1 - plan.dropout)
    loss = data.loss(network.by_label(network(x, tape)) + network.bias, rows)
    total = loss * network.members + plan.sparsity * sum(gate.abs().sum() for gate in gates)
    if isinstance(network.trunk, Autoencoder):
        measured = _columns(data.measured, rows)
        total = total + network.trunk.loss(tape, clean[:, :molecular], measured[:, :molecular])
    total.backward()  # type: ignore[no-untyped-call]
    return loss.detach()


def _columns(table: Tensor, rows: Tensor) -> Tensor:
    return table[rows].transpose(1, 2).contiguous()[:, :, None]


@torch.no_grad()
def _held_out_scores(network: Network, data: Examples, held_out: list[Tensor]) -> list[Tensor]:
    network.eval()
    padded = torch.nn.utils.rnn.pad_sequence(held_out, batch_first=True)
    batches = (_columns(data.x, rows) for rows in torch.split(padded, 256, dim=1))
    scores = torch.cat([network.by_label(network(x, Tape())) for x in batches], dim=2)
    return [own[:, : len(rows)] for own, rows in zip(scores, held_out, strict=True)]


def _save(state: dict[str, Any], path: Path) -> None:
    """A kill leaves the last whole checkpoint."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_suffix(".partial")
    with open_private(staged, "wb") as file:
        torch.save(state, file)
    staged.replace(path)


def calibrate(data: Examples, rows: Tensor, scores: Tensor) -> Tensor:
    """The slope, then the labels' offsets, that fit the held-out scores best."""
    line = scores.new_zeros(1 + len(scores), requires_grad=True)
    optimizer = torch.optim.LBFGS([line], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        fitted = line[0].exp() * scores + line[1:, None]
        # The prior keeps the line finite where the held-out patients are all told apart.
        prior = (line[0].square() + line[1:].square().sum() / 25) / len(rows)
        total = data.loss(fitted[None], rows[None]) + prior
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return torch.cat([line[:1].exp(), line[1:]]).detach().cpu()
