"""A recipe's patients, split once and for all into development and test."""

from dataclasses import dataclass
from pathlib import Path

from oncopinion.bundle.steps.encode import EncodeStep
from oncopinion_models.genomic.cohort import Sample, assign_parts, read_cohort, read_panels
from oncopinion_models.genomic.dataset import survey_genes
from oncopinion_models.genomic.recipe import Recipe
from oncopinion_models.genomic.shifts import Shifts


@dataclass(frozen=True)
class Study:
    recipe: Recipe
    labels: list[str]
    step: EncodeStep  # With no inputs chosen yet.
    panels: dict[str, set[str]]
    development: list[Sample]
    test: list[Sample]  # One sample a patient, as are the two below.
    unknown_primaries: list[Sample]
    external: list[Sample]

    def shifts(self, seed: int) -> Shifts:
        cases = [sample.case for sample in self.development]
        return Shifts(cases, self.step, self.panels, seed)


def load_study(recipe: Recipe, folder: Path) -> Study:
    data = recipe.data
    panels = read_panels(folder / data.panels)
    cohort = read_cohort(folder / data.cohort, panels)
    parts = assign_parts(cohort.samples, data.test_one_in, "test")
    unknown = {s.patient for s in cohort.samples if s.cancer_type == data.unknown_primary}
    known = [
        (s, part) for s, part in zip(cohort.samples, parts, strict=True) if s.patient not in unknown
    ]
    development = [sample for sample, part in known if part]
    first_cases = [sample.case for sample in development if sample.is_first]
    types = {sample.tumor_type for sample in development}
    external = data.external_cohort and read_cohort(folder / data.external_cohort, panels)
    return Study(
        recipe=recipe,
        labels=sorted(types - {data.unsupported_type}),
        step=survey_genes(first_cases, cohort.genes, recipe.inputs.hotspot_patients),
        panels=panels,
        development=development,
        test=[sample for sample, part in known if not part and sample.is_first],
        unknown_primaries=[s for s in cohort.samples if s.patient in unknown and s.is_first],
        external=external.samples if external else [],
    )
