"""Ways in which real reports differ from a research cohort, for training and for validation."""

import random
from collections.abc import Callable, Sequence

from oncopinion.bundle.steps.coverage import CHANGE_TYPES, ROW_OF_KIND
from oncopinion.bundle.steps.encode import EncodeStep
from oncopinion.bundle.steps.features import is_driver_like
from oncopinion.v1 import case_pb2 as pb

_TRANSITIONS = {"A": "G", "G": "A", "C": "T", "T": "C"}


def copy_of(case: pb.Case) -> pb.Case:
    return pb.Case.FromString(case.SerializeToString())


def _keep(case: pb.Case, wanted: Callable[[pb.Variant], bool]) -> None:
    kept = [variant for variant in case.variants if wanted(variant)]
    del case.variants[:]
    case.variants.extend(kept)


def restrict_to_panel(case: pb.Case, panel: set[str]) -> None:
    _keep(case, lambda v: v.gene in panel or v.partner in panel)
    for region in case.studied:
        region.genes[:] = [gene for gene in region.genes if gene in panel]


def drop_change_type(case: pb.Case, change_type: pb.ChangeType.ValueType) -> None:
    _keep(case, lambda v: CHANGE_TYPES[ROW_OF_KIND[v.kind]] != change_type)
    for region in case.studied:
        region.change_types[:] = [kept for kept in region.change_types if kept != change_type]


def clear_fields(case: pb.Case, *fields: str) -> None:
    for variant in case.variants:
        for field in fields:
            variant.ClearField(field)  # type: ignore[arg-type]


def drop_alleles(case: pb.Case) -> None:
    clear_fields(case, "reference_allele", "alternate_allele", "vaf")


class Shifts:
    """Shifts that depend on the training patients. Each changes a Case in place."""

    def __init__(
        self, cases: Sequence[pb.Case], step: EncodeStep, panels: dict[str, set[str]], seed: int
    ) -> None:
        self._random = random.Random(seed)
        self._genes = list(step.genes)
        self._hotspots = frozenset(step.hotspots)
        self._real_panels = [panels[name] for name in sorted(panels)]
        self._passengers = [
            variant
            for case in cases
            for variant in case.variants
            if variant.consequence == pb.CONSEQUENCE_MISSENSE
            and not is_driver_like(variant, self._hotspots)
        ]
        self._drivers = step.genes

    def panel(self, size: int, *, favor_drivers: bool = True) -> set[str]:
        """Real panels favor often altered genes; with `favor_drivers`, so does this one."""
        weights = {gene: self._drivers[gene] + 1 if favor_drivers else 1 for gene in self._genes}
        order = sorted(weights, key=lambda gene: self._random.expovariate(weights[gene]))
        return set(order[:size])

    def keep_pathogenic(self, case: pb.Case) -> None:
        """The cohort has no classifications, so hotspots and truncations stand in for them."""
        _keep(case, lambda v: is_driver_like(v, self._hotspots))

    def add_stray_germline(self, case: pb.Case, count: int, *, called_somatic: bool) -> None:
        """Rare inherited missense variants, as tumor-only testing reports them."""
        tested = case.studied[0].genes if case.studied else self._genes
        for passenger in self._random.sample(self._passengers, min(count, len(self._passengers))):
            stray = case.variants.add()
            stray.CopyFrom(passenger)
            if self._random.random() < 0.5 or stray.gene not in tested:
                stray.gene = self._random.choice(tested)
            stray.vaf = self._random.gauss(0.5, 0.04)
            if self._random.random() < 0.4 and stray.reference_allele in _TRANSITIONS:
                stray.alternate_allele = _TRANSITIONS[stray.reference_allele]
        if not called_somatic:
            for variant in case.variants:
                variant.origin = pb.VARIANT_ORIGIN_NOT_STATED

    def at_random(self, original: pb.Case) -> pb.Case:
        """A copy under a random mix of shifts. The rates are a judgment of what reports hold."""
        case = copy_of(original)
        draw = self._random.random
        if draw() < 0.15:
            restrict_to_panel(case, self._random.choice(self._real_panels))
        elif draw() < 0.25:
            size = round(len(self._genes) ** (0.5 + draw() / 2))
            restrict_to_panel(case, self.panel(size, favor_drivers=draw() < 0.7))
        without_copy_number = draw() < 0.3
        if without_copy_number:
            drop_change_type(case, pb.CHANGE_TYPE_COPY_NUMBER)
        if draw() < (0.6 if without_copy_number else 0.1):
            drop_change_type(case, pb.CHANGE_TYPE_FUSION)
        if draw() < (0.4 if without_copy_number else 0.05):
            _keep(case, lambda v: v.consequence != pb.CONSEQUENCE_PROMOTER)
            if draw() < 0.5:
                case.studied[0].uncalled_genes.append("TERT")
        if draw() < 0.15:
            self.keep_pathogenic(case)
        elif draw() < 0.25 and case.studied[0].genes:
            count = self._random.randint(0, 4 + len(case.studied[0].genes) // 30)
            self.add_stray_germline(case, count, called_somatic=draw() < 0.3)
        self._drop_details(case)
        if draw() < 0.3:
            del case.studied[:]
        elif draw() < 0.3:
            del case.studied[0].change_types[:]
        return case

    def _drop_details(self, case: pb.Case) -> None:
        draw = self._random.random
        if draw() < 0.25:
            drop_alleles(case)
        elif draw() < 0.2:
            clear_fields(case, "vaf")
        if draw() < 0.1:
            case.patient.ClearField("sex")
        if draw() < 0.1:
            clear_fields(case, "origin")
        if draw() < 0.15:
            for variant in case.variants:
                if variant.partner in self._drivers and draw() < 0.5:
                    variant.gene = variant.partner
                if variant.gene in self._drivers:
                    variant.ClearField("partner")
        if draw() < 0.05:
            clear_fields(case, "protein_change", "codon")
        elif draw() < 0.05:
            # Only the coding change is given: the codon is known, its effect is not.
            for variant in case.variants:
                if variant.consequence in (pb.CONSEQUENCE_MISSENSE, pb.CONSEQUENCE_STOP_GAINED):
                    variant.ClearField("consequence")
                    variant.ClearField("protein_change")
