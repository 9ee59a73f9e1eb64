"""A cohort, from a folder of tables or a cBioPortal study."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from oncopinion.bundle.omics.card import REFERENCED, Input, Layer
from oncopinion.bundle.omics.scaling import Matrix
from oncopinion.intake.lab.cbioportal import STUDY_MARK
from oncopinion.intake.lab.table import column_key
from oncopinion.knowledge.profiles import BETA
from oncopinion.knowledge.scales import on_log_scale
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.genomic.cohort import read_panels
from oncopinion_models.omics.cbioportal import Portal
from oncopinion_models.omics.cohort import Cohort
from oncopinion_models.omics.files import (
    Columns,
    Measurements,
    column,
    find_table,
    read_columns,
    read_measurements,
)
from oncopinion_models.omics.outcomes import read_covariate, read_outcome
from oncopinion_models.omics.recipe import Source, Target

_STEMS = {"mutation": "mutations", "amplification": "cna", "deletion": "cna", "drug": "drugs"}
_CALLS = {"mutation": 1, "amplification": 2, "deletion": -2}
_LARGEST_LOGARITHM = 100
_MOST_UNTIMED = 0.1


def read_cohort(source: Source, target: Target, data: Path) -> Cohort:
    """A sample with no outcome, or with no molecular layer at all, is left out."""
    folder = data / source.folder
    portal = Portal(folder) if (folder / STUDY_MARK).exists() else None
    table = (
        portal.samples()
        if portal and "samples" not in source.tables
        else read_columns(find_table(folder, source.tables.get("samples", "samples")))
    )

    def cells(title: str) -> list[str]:
        return column(table, source.columns.get(title, title), f"the samples of {folder}")

    everyone = cells("sample_id")
    if "" in everyone:
        raise ConfigurationError(f"{everyone.count('')} rows in {folder} have no sample id")
    if not source.repeated and (repeats := len(everyone) - len(set(everyone))):
        raise ConfigurationError(f"{repeats} sample ids in {folder} are repeats; give each one row")
    layers = _read_layers(source, folder, portal)
    for layer, found in layers.items():
        _require_labels(set(found.samples), set(everyone), f"the {layer} of {folder}", source)
    measured = {sample for found in layers.values() for sample in found.samples}
    kept = np.array([sample in measured for sample in everyone], bool)
    for title, values in source.keep.items():
        kept &= np.isin(np.char.lower(cells(title)), np.char.lower(values))
    known = np.array(cells(target.column)) != ""
    if target.event:
        kept &= np.array(cells(target.event)) != ""
        if (untimed := (kept & ~known).sum()) > _MOST_UNTIMED * kept.sum():
            raise ConfigurationError(
                f"{untimed} of {kept.sum()} rows have `{target.event}` but no `{target.column}`; "
                "leaving them out would bias survival, so give the living their follow-up too"
            )
    kept &= known
    if not kept.any():
        raise ConfigurationError(f"no sample in {folder} has an outcome and passes `keep`")
    table = {title: [own[n] for n in np.flatnonzero(kept)] for title, own in table.items()}

    samples = cells("sample_id")
    inputs = [Input(layer=layer, name=n) for layer, found in layers.items() for n in found.names]
    blocks = [_rows_for(samples, found) for found in layers.values()]
    if source.panels:
        _hide_untested(blocks, layers, cells("panel"), read_panels(data / source.panels))
    for name, title in source.clinical.items():
        for one, numbers in read_covariate(name, cells(title)):
            inputs.append(one)
            blocks.append(numbers[:, None].astype(np.float32))
    if "drug" in source.layers:
        bits, block = _fingerprints(read_drugs(source, data), cells("drug_id"))
        inputs += [Input(layer="drug", name=str(bit)) for bit in bits]
        blocks.append(block)
    owners = cells("patient_id") if "patientid" in map(column_key, table) else samples
    return Cohort(
        np.array([owner or sample for owner, sample in zip(owners, samples, strict=True)]),
        inputs,
        np.concatenate(blocks, axis=1),
        read_outcome(target, cells),
        {title: np.array(cells(title)) for title in source.groups},
        str(source.folder),
    )


def _require_labels(measured: set[str], labeled: set[str], what: str, source: Source) -> None:
    strangers = len(measured - labeled)
    if strangers == len(measured) or (strangers and not source.repeated):
        raise ConfigurationError(
            f"{strangers} of the {len(measured)} sample ids in {what} match no row of the table "
            "of samples; check that both write ids alike, and that samples are rows"
        )


def _read_layers(source: Source, folder: Path, portal: Portal | None) -> dict[Layer, Measurements]:
    read = cache(read_measurements)  # Amplifications and deletions share a table.
    layers: dict[Layer, Measurements] = {}
    for layer in (layer for layer in source.layers if layer != "drug"):
        name = source.tables.get(layer)
        if portal:
            found = portal.layer(layer, name)
        else:
            path = find_table(folder, name or _STEMS.get(layer, layer))
            found = read(path, of_genes=layer != "mirna")
        layers[layer] = found._replace(values=_on_scale(found.values, layer, source))
    return layers


def _on_scale(values: Matrix, layer: Layer, source: Source) -> Matrix:
    known, where = values[~np.isnan(values)], f"the {layer} of {source.folder}"
    if not known.size:
        raise ConfigurationError(f"{where} has no values")
    if layer in source.log2:
        if known.min() < 0:
            raise ConfigurationError(f"{where} has negative values, so it does not need `log2`")
        return np.log2(values + 1)
    if layer == "methylation" and known.min() >= 0 and known.max() <= 1:
        return on_log_scale(BETA, values).astype(np.float32)
    if layer in REFERENCED:
        if known.min() >= 0 and known.max() > _LARGEST_LOGARITHM:
            raise ConfigurationError(f"{where} is not on a log scale; list it under `log2`")
        return values
    flags = layer == "mutation" or layer in source.flags
    if not np.isin(known, (0, 1) if flags else (-2, -1, 0, 1, 2)).all():
        raise ConfigurationError(f"{where} must be {'0 or 1' if flags else 'calls from -2 to 2'}")
    called = values == (1 if flags else _CALLS[layer])
    return np.where(np.isnan(values), values, called)


def _rows_for(samples: list[str], found: Measurements) -> Matrix:
    at = {sample: n for n, sample in enumerate(found.samples)}
    rows = np.array([at.get(sample, -1) for sample in samples])
    block: Matrix = found.values[rows]
    block[rows < 0] = np.nan
    return block


def _hide_untested(
    blocks: list[Matrix],
    layers: dict[Layer, Measurements],
    used: list[str],
    panels: dict[str, set[str]],
) -> None:
    for panel in set(used) - {""}:
        if panel not in panels:
            raise ConfigurationError(f"the table of panels has no {panel}")
        for block, (layer, found) in zip(blocks, layers.items(), strict=True):
            if layer in _CALLS:
                outside = [gene not in panels[panel] for gene in found.names]
                block[np.ix_(np.array(used) == panel, outside)] = np.nan


def read_drugs(source: Source, data: Path) -> dict[str, tuple[str, list[int]]]:
    """By id, each drug's name and the set bits of its fingerprint."""
    path = find_table(data / source.folder, source.tables.get("drug", _STEMS["drug"]))
    table: Columns = read_columns(path)
    ids, names, bits = (column(table, title, path) for title in ("drug_id", "name", "morgan_bits"))
    return {
        drug: (name or drug, [*map(int, re.findall(r"\d+", own))])
        for drug, name, own in zip(ids, names, bits, strict=True)
    }


def _fingerprints(
    drugs: dict[str, tuple[str, list[int]]], given: list[str]
) -> tuple[list[int], Matrix]:
    if unknown := len(set(given) - drugs.keys()):
        raise ConfigurationError(f"{unknown} drug ids match no row of the table of drugs")
    bits = sorted({bit for _, own in drugs.values() for bit in own})
    by_drug = {drug: np.isin(bits, drugs[drug][1]) for drug in set(given)}
    return bits, np.array([by_drug[drug] for drug in given], np.float32)
