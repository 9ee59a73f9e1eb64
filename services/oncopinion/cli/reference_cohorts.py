"""A site's files as reference cohorts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import cast

import numpy as np
from rich.progress import track

from oncopinion.bundle.omics.card import Layer
from oncopinion.bundle.omics.references import ANY_CANCER, Reference, References, disease_of
from oncopinion.cli.audit import operator
from oncopinion.cli.terminal import errors
from oncopinion.client import read_documents
from oncopinion.intake.expression import LARGEST_LOGARITHM
from oncopinion.intake.lab.matrices import read_matrix
from oncopinion.intake.submissions import Submissions
from oncopinion.knowledge.cancer_types import cancer_types
from oncopinion.knowledge.genes import gene_names
from oncopinion.knowledge.profiles import BETA, TITLES, mirna_name, profiles_of
from oncopinion.knowledge.scales import Floats, beta_of, on_log_scale
from oncopinion.platform import actions
from oncopinion.platform.errors import InputError
from oncopinion.platform.settings import Settings
from oncopinion.registry.audit.log import event
from oncopinion.registry.store import Store
from oncopinion.v1.intake_pb2 import Submission

_UNITS: dict[str, tuple[Layer, str]] = {
    "tpm": ("expression", "TPM"),
    "fpkm": ("expression", "FPKM"),
    "rpkm": ("expression", "FPKM"),
    "rpm": ("mirna", "RPM"),
    "beta": ("methylation", BETA),
    "m-value": ("methylation", BETA),
}


def load(reference: Reference, settings: Settings) -> str:
    """It changes every answer, so it is in the audit log before it is in use."""
    with closing(Store(settings)) as store:

        def record(digest: str) -> None:
            reason = f"{reference.description}, {digest}"
            store.audit(event(actions.REFERENCE_LOADED, operator(settings), reason=reason))

        return References(settings).add(reference, record)


def disease_named(texts: Sequence[str]) -> str:
    """`breast` will do for `Breast Cancer`."""
    known = {name.lower().removesuffix(" cancer"): name for name in cancer_types()}
    keys = [text.strip().lower().removesuffix(" cancer") for text in texts]
    if keys == [ANY_CANCER]:
        return ANY_CANCER
    if not keys or not known.keys() >= set(keys):
        raise InputError(f"--disease is `any`, or out of: {', '.join(sorted(known.values()))}")
    return disease_of(known[key] for key in keys)


def from_table(
    path: Path, disease: str, stated: str, warn: Callable[[str], None], *, log2: bool
) -> Reference:
    if (stated := stated.strip().lower()) not in _UNITS:
        raise InputError("give the table's --unit: TPM, FPKM, RPM, beta or M-value")
    layer, unit = _UNITS[stated]
    matrix = read_matrix(path, mirna_name if layer == "mirna" else gene_names().by_name)
    if matrix.unknown:
        warn(f"{matrix.unknown:,} name(s) are not known, and are left out")
    values = beta_of(matrix.values) if stated == "m-value" else matrix.values
    values = _linear(path, np.where(np.isfinite(values), values, np.nan), unit, log2=log2)
    columns = defaultdict(list)
    for column, name in enumerate(matrix.names):
        columns[name].append(column)
    # As for a patient, a gene's rows of RNA add up, and its probes are averaged.
    combine = np.mean if unit == BETA else np.sum
    names = sorted(columns)
    joined = np.column_stack([combine(values[:, columns[name]], axis=1) for name in names])
    return Reference.fit(layer, unit, disease, names, on_log_scale(unit, joined).astype(np.float32))


def _linear(path: Path, values: Floats, unit: str, *, log2: bool) -> Floats:
    given = values[np.isfinite(values)]
    if not given.size:
        raise InputError(f"{path.name} holds no numbers")
    if unit == BETA:
        if log2 or given.min() < 0 or given.max() > 1:
            raise InputError("beta values lie between 0 and 1; for others, give --unit M-value")
        return values
    # Batch correction takes a few logarithms just under zero.
    if np.mean(given < 0) > 0.05 * log2:
        raise InputError(f"{path.name} has negative values, as scores do; give it in {unit}")
    if (given.max() < LARGEST_LOGARITHM) != log2:
        raise InputError(
            f"{path.name} does not hold logarithms; leave out --log2"
            if log2
            else f"{path.name} seems to hold logarithms; if they are log2(x + 1), give --log2"
        )
    return np.exp2(np.maximum(values, 0)) - 1 if log2 else values


def from_folder(folder: Path, disease: str, settings: Settings) -> list[Reference]:
    """One for each layer that the tumors have. Each child is read as a patient's files are."""
    reader = Submissions(settings)
    tumors: defaultdict[str, list[tuple[Sequence[str], Floats]]] = defaultdict(list)
    units: dict[str, str] = {}
    children = sorted(child for child in folder.iterdir() if child.name[0] != ".")
    for child in track(children, "Tumors", console=errors, transient=True):
        try:
            case = reader.read(Submission(), read_documents([child])).case
            if not (profiles := profiles_of(case)):
                raise InputError("it has no expression, microRNA or methylation")
            for layer, (unit, names, values) in profiles.items():
                if unit == "reads" or units.setdefault(layer, unit) != unit:
                    raise InputError(f"its {TITLES[layer]} is in {unit}; give all in TPM or FPKM")
                tumors[layer].append((names, on_log_scale(unit, values)))
        except InputError as error:
            raise type(error)(f"{child.name}: {error}") from None
    if not tumors:
        raise InputError(f"{folder} is empty")
    return [_fit(cast(Layer, layer), units[layer], disease, tumors[layer]) for layer in tumors]


def _fit(
    layer: Layer, unit: str, disease: str, tumors: list[tuple[Sequence[str], Floats]]
) -> Reference:
    names = sorted({name for own, _ in tumors for name in own})
    column = {name: position for position, name in enumerate(names)}
    logs = np.full((len(tumors), len(names)), np.nan, np.float32)
    for row, (own, values) in zip(logs, tumors, strict=True):
        row[[column[name] for name in own]] = values
    return Reference.fit(layer, unit, disease, names, logs)
