"""Training patients as matrices: each as sequenced, and in many shifted copies."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oncopinion.bundle.steps.coverage import ROW_OF_KIND
from oncopinion.bundle.steps.encode import Encoder, EncodeStep
from oncopinion.bundle.steps.features import (
    FACTORS,
    HOTSPOT_CONSEQUENCES,
    extract_features,
    is_driver_like,
)
from oncopinion.bundle.steps.findings import select_findings
from oncopinion.v1 import case_pb2 as pb
from oncopinion_models.genomic.recipe import Inputs
from oncopinion_models.genomic.shifts import Shifts


@dataclass(frozen=True)
class Dataset:
    """Row `copy * samples + sample`; copy 0 is unshifted."""

    features: sparse.csr_array
    tested: NDArray[np.bool_]
    answerable: NDArray[np.bool_]
    groups: NDArray[np.str_]
    altered: NDArray[np.bool_]  # [samples, change types, genes]
    labels: NDArray[np.int64]  # [samples]

    @property
    def copies(self) -> int:
        return len(self.tested) // len(self.labels)

    def rows_of(self, samples: NDArray[np.int64]) -> NDArray[np.int64]:
        """The rows, in all copies, that the service would run the graph on."""
        rows = (np.arange(self.copies)[:, None] * len(self.labels) + samples).ravel()
        return np.extract(self.answerable[rows], rows)


def source_of(feature: str) -> str:
    return feature.partition("/")[0]


def survey_genes(cases: Sequence[pb.Case], genes: Sequence[str], patients: int) -> EncodeStep:
    """Hotspots are the codons altered in that many `patients`. No inputs are chosen yet."""
    known = set(genes)
    findings = [select_findings(case, known).counted for case in cases]
    codons = Counter(
        codon
        for counted in findings
        for codon in {
            f"{variant.gene} {variant.codon}"
            for variant in counted
            if variant.codon and variant.consequence in HOTSPOT_CONSEQUENCES
        }
    )
    hotspots = {codon for codon, count in codons.items() if count >= patients}
    drivers = Counter(
        v.gene for counted in findings for v in counted if is_driver_like(v, hotspots)
    )
    return EncodeStep(
        genes={gene: drivers[gene] for gene in genes}, hotspots=sorted(hotspots), inputs=[]
    )


def choose_inputs(
    cases: Sequence[pb.Case], encoder: Encoder, shifts: Shifts, least: Inputs
) -> list[str]:
    """The features seen often enough: those of genes in gene order, then those of factors."""

    def count(found_in: Iterable[pb.Case]) -> Counter[str]:
        return Counter(
            name
            for case in found_in
            for name in extract_features(
                select_findings(case, encoder.genes).counted, case.patient.sex, encoder.hotspots
            )
        )

    position = {source: n for n, source in enumerate([*encoder.genes, *FACTORS])}

    def is_common(name: str, patients: int) -> bool:
        if source_of(name) in FACTORS:
            return patients >= least.factor_patients
        needed = least.region_patients if " from codon " in name else least.feature_patients
        return source_of(name) in position and patients >= needed

    counts = count(cases)
    # Some features arise only in shifted reports.
    counts |= count(shifts.at_random(case) for case in cases)
    common = [name for name, patients in counts.items() if is_common(name, patients)]
    return sorted(common, key=lambda name: (position[source_of(name)], name))


def build_dataset(
    cases: Sequence[pb.Case], labels: Sequence[int], step: EncodeStep, shifts: Shifts, copies: int
) -> Dataset:
    encoder = Encoder(step)
    altered = np.zeros((len(cases), 3, len(step.genes)), dtype=np.bool_)
    columns, values, ends, tested, answerable, groups = [], [], [0], [], [], []
    for copy in range(1 + copies):
        for sample, case in enumerate(cases):
            encoded = encoder.encode(shifts.at_random(case) if copy else case)
            columns += encoded.rows
            values += encoded.values
            ends.append(len(columns))
            tested.append(encoded.tested)
            answerable.append(bool(encoded.findings.counted))
            groups.append(encoded.group)
            for variant in () if copy else encoded.findings.counted:
                for gene in {variant.gene, variant.partner} & encoder.genes.keys():
                    altered[sample, ROW_OF_KIND[variant.kind], encoder.genes[gene]] = True
    features = sparse.csr_array(
        (np.array(values, dtype=np.float32), columns, ends), shape=(len(tested), len(step.inputs))
    )
    return Dataset(
        features,
        np.array(tested),
        np.array(answerable),
        np.array(groups),
        altered,
        np.array(labels),
    )
