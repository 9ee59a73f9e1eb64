"""A cBioPortal study folder, as a table of samples and a matrix for each layer."""

from pathlib import Path

import numpy as np

from oncopinion.bundle.omics.card import Layer
from oncopinion.intake.lab.files import settings_in
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.omics.files import (
    Columns,
    Measurements,
    column,
    read_columns,
    read_measurements,
    some,
    symbol,
)

_COPY_NUMBER = "COPY_NUMBER_ALTERATION", "DISCRETE"
# The alteration type, then the data types in order of preference.
_PROFILES: dict[Layer, tuple[str, ...]] = {
    "mutation": ("MUTATION_EXTENDED", "MAF"),
    "amplification": _COPY_NUMBER,
    "deletion": _COPY_NUMBER,
    "expression": ("MRNA_EXPRESSION", "CONTINUOUS", "Z-SCORE"),
    "mirna": ("MRNA_EXPRESSION", "CONTINUOUS", "Z-SCORE"),
    "methylation": ("METHYLATION", "CONTINUOUS"),
}
_EXOMES = {"WXS", "WES", "WGS", "WXS/WGS"}
_SILENT = {"silent", "intron", "igr", "rna", "3'utr", "5'utr", "3'flank", "5'flank"}


class Portal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._metas = [settings_in(path) for path in sorted(folder.glob("*meta_*.txt"))]

    def _files(self, alteration: str, datatype: str) -> list[Path]:
        return [
            self._folder / Path(meta.get("data_filename", "")).name
            for meta in self._metas
            if (meta.get("genetic_alteration_type"), meta.get("datatype")) == (alteration, datatype)
        ]

    def samples(self) -> Columns:
        """With their patients' attributes."""
        if not (paths := self._files("CLINICAL", "SAMPLE_ATTRIBUTES")):
            raise ConfigurationError(f"{self._folder} has no clinical file of samples")
        samples = read_columns(paths[0])
        owners = column(samples, "patient_id", paths[0])
        for path in self._files("CLINICAL", "PATIENT_ATTRIBUTES"):
            patients = read_columns(path)
            for title, cells in patients.items():
                by_patient = dict(zip(column(patients, "patient_id", path), cells, strict=True))
                samples.setdefault(title, [by_patient.get(owner, "") for owner in owners])
        return samples

    def layer(self, layer: Layer, name: str | None) -> Measurements:
        path = self._folder / name if name else self._file_of(layer)
        if layer == "mutation":
            return self._mutations(path)
        return read_measurements(path, of_genes=layer != "mirna")

    def _file_of(self, layer: Layer) -> Path:
        alteration, *datatypes = _PROFILES.get(layer, ("",))
        for datatype in datatypes:
            found = self._files(alteration, datatype)
            found = [path for path in found if ("mirna" in path.name.lower()) == (layer == "mirna")]
            if len(found) > 1:
                names = some(path.name for path in found)
                raise ConfigurationError(f"choose the {layer} file under `tables`: {names}")
            if found:
                return found[0]
        raise ConfigurationError(f"{self._folder} has no {layer} profile")

    def _mutations(self, path: Path) -> Measurements:
        """A sample that was not sequenced, or a gene outside its panel, is not measured."""
        titles = "Tumor_Sample_Barcode", "Hugo_Symbol", "Variant_Classification"
        maf = read_columns(path, [*titles, "Mutation_Status"])
        barcodes, names, effects = (column(maf, title, path) for title in titles)
        panels = self._panels()
        lists = map(settings_in, self._folder.glob("case_lists/*.txt"))
        listed = [one for one in lists if one.get("stable_id", "").endswith("_sequenced")]
        sequenced = (
            listed[0].get("case_list_ids", "").split()
            if listed
            else [*panels] or column(self.samples(), "sample_id", self._folder)
        )
        row = {name: n for n, name in enumerate(dict.fromkeys([*sequenced, *barcodes]))}
        genes = sorted({*map(symbol, filter(None, names))}.union(*panels.values()))
        at = {gene: n for n, gene in enumerate(genes)}
        values = np.zeros((len(row), len(genes)), np.float32)
        for sample, panel in panels.items():
            if panel and sample in row:
                values[row[sample], [n for gene, n in at.items() if gene not in panel]] = np.nan
        statuses = maf.get("Mutation_Status", [""] * len(names))
        for sample, name, effect, status in zip(barcodes, names, effects, statuses, strict=True):
            if name and effect.lower() not in _SILENT and status.lower() != "germline":
                values[row[sample], at[symbol(name)]] = 1
        return Measurements(list(row), genes, values)

    def _panels(self) -> dict[str, set[str]]:
        """By sequenced sample. Empty where the folder does not list the panel's genes."""
        known = {
            one.get("stable_id", ""): set(map(symbol, one.get("gene_list", "").split()))
            for one in map(settings_in, self._folder.glob("*gene_panel*.txt"))
        }
        panels: dict[str, set[str]] = {}
        for path in self._files("GENE_PANEL_MATRIX", "GENE_PANEL_MATRIX"):
            used = read_columns(path)
            names = set(used.get("mutations", [])) - {""}
            if len(names) > 1 and (unknown := sorted(names - known.keys() - _EXOMES)):
                raise ConfigurationError(
                    f"the study mixes panels, and does not list the genes of {some(unknown)}; "
                    "add each as data_gene_panel_NAME.txt"
                )
            pairs = zip(column(used, "sample_id", path), used.get("mutations", []), strict=False)
            panels |= {sample: known.get(panel, set()) for sample, panel in pairs if panel}
        return panels
