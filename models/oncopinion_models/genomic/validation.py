"""Patients written as FHIR, sent through the services, and scored from the opinions alone."""

from collections.abc import Callable, Sequence

from oncopinion.bundle.card import Figure
from oncopinion.client import Client
from oncopinion.platform.errors import OncopinionError
from oncopinion.v1 import case_pb2
from oncopinion.v1.opinion_pb2 import Assessment
from oncopinion_models import metrics
from oncopinion_models.genomic.cohort import Sample
from oncopinion_models.genomic.reports import write_report
from oncopinion_models.genomic.shifts import (
    clear_fields,
    copy_of,
    drop_alleles,
    drop_change_type,
    restrict_to_panel,
)
from oncopinion_models.genomic.study import Study

Figures = dict[str, Figure]
Shift = Callable[[case_pb2.Case], object]
Results = Sequence[tuple[Sample, Assessment]]

FULL_PANEL = "full panel"
_SEED = 2017
_STRAY_VARIANTS = 10


def named_shifts(study: Study) -> dict[str, Shift]:
    shifts = study.shifts(_SEED)

    def on_panel(size: int, *, favor_drivers: bool) -> Shift:
        return lambda case: restrict_to_panel(case, shifts.panel(size, favor_drivers=favor_drivers))

    def stray(*, called_somatic: bool) -> Shift:
        return lambda case: shifts.add_stray_germline(
            case, _STRAY_VARIANTS, called_somatic=called_somatic
        )

    basic: dict[str, Shift] = {
        "150 often altered genes": on_panel(150, favor_drivers=True),
        "50 often altered genes": on_panel(50, favor_drivers=True),
        "200 random genes": on_panel(200, favor_drivers=False),
        "no copy number": lambda case: drop_change_type(case, case_pb2.CHANGE_TYPE_COPY_NUMBER),
        "no alleles": drop_alleles,
        "no protein changes": lambda case: clear_fields(case, "protein_change", "codon"),
        "pathogenic only": shifts.keep_pathogenic,
        "tumor-only": stray(called_somatic=False),
        "tumor-only, all called somatic": stray(called_somatic=True),
    }

    def without_coverage(shift: Shift) -> Shift:
        def both(case: case_pb2.Case) -> None:
            shift(case)
            case.ClearField("studied")

        return both

    return {
        FULL_PANEL: lambda case: None,
        "kinds of change not stated": lambda case: case.studied[0].ClearField("change_types"),
        **basic,
        "coverage not stated": lambda case: case.ClearField("studied"),
        **{
            f"{name}, coverage not stated": without_coverage(basic[name])
            for name in (
                "50 often altered genes",
                "no copy number",
                "pathogenic only",
                "tumor-only",
            )
        },
    }


def validate_model(client: Client, study: Study, log: Callable[[str], None]) -> dict[str, Figures]:
    def ask(name: str, samples: Sequence[Sample], shift: Shift = lambda case: None) -> Results:
        log(f"validating: {name}, {len(samples)} patients")
        cases = [copy_of(sample.case) for sample in samples]
        for case in cases:
            shift(case)
        results = []
        opinions = client.ask_each(map(write_report, cases), model=study.recipe.card.name)
        for sample, opinion in zip(samples, opinions, strict=True):
            if isinstance(opinion, OncopinionError):
                raise opinion
            results.append((sample, opinion.assessments[0]))
        return results

    supported = [sample for sample in study.test if sample.tumor_type in study.labels]
    unsupported = [sample for sample in study.test if sample.tumor_type not in study.labels]
    figures = {}
    for name, shift in named_shifts(study).items():
        results = ask(name, supported, shift)
        figures[name] = _of_supported(results)
        if name == FULL_PANEL:
            figures[name] |= _of_explanations(_answered(results))
            figures |= _by_type(_answered(results), study.labels)
    for name, samples, score in (
        ("unsupported types", unsupported, _of_unlabeled),
        ("unknown primaries", study.unknown_primaries, _of_unlabeled),
        ("external cohort", study.external, _of_supported),
    ):
        if samples:
            figures[name] = score(ask(name, samples))
    return figures


def _answered(results: Results) -> Results:
    return [(sample, found) for sample, found in results if found.HasField("prediction")]


def _is_right(sample: Sample, found: Assessment) -> bool:
    classes = found.prediction.classes
    return bool(classes) and classes[0].label == sample.tumor_type


def _accuracy_and_coverage(answered: Results) -> Figures:
    return {
        "accuracy": metrics.proportion([_is_right(*result) for result in answered]),
        "set coverage": metrics.proportion(
            [sample.tumor_type in found.prediction.plausible_labels for sample, found in answered]
        ),
    }


def _of_supported(results: Results) -> Figures:
    if not (answered := _answered(results)):
        return _of_unlabeled(results)
    correct = [_is_right(*result) for result in answered]
    predictions = [found.prediction for _, found in answered]
    figures = _of_unlabeled(results) | _accuracy_and_coverage(answered)
    figures["accuracy, abstentions as errors"] = metrics.proportion(
        [_is_right(*r) for r in results]
    )
    figures["calibration error"] = metrics.calibration_error(
        [prediction.classes[0].probability for prediction in predictions], correct
    )
    figures["set size"] = metrics.mean([len(p.plausible_labels) for p in predictions])
    if confident := [right for right, p in zip(correct, predictions, strict=True) if p.confident]:
        figures["accuracy when confident"] = metrics.proportion(confident)
    return figures


def _of_unlabeled(results: Results) -> Figures:
    return {
        "answered": metrics.proportion([found.HasField("prediction") for _, found in results]),
        "confident": metrics.proportion([found.prediction.confident for _, found in results]),
    }


def _of_explanations(answered: Results) -> Figures:
    explanations = [found.explanation for _, found in answered]
    return {
        "bypass share": metrics.mean([explanation.bypass_share for explanation in explanations]),
        "pathway agreement": metrics.mean(
            [sum(p.agreement for p in top) / len(top) for e in explanations if (top := e.pathways)]
        ),
    }


def _by_type(answered: Results, labels: Sequence[str]) -> dict[str, Figures]:
    of_type = {label: [r for r in answered if r[0].tumor_type == label] for label in labels}
    return {
        f"{FULL_PANEL}: {label}": _accuracy_and_coverage(results)
        for label, results in of_type.items()
        if results
    }
