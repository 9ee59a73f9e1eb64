"""A version's drift and outcomes in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from oncopinion.cli.model_view import title
from oncopinion.cli.terminal import local_time, plain, table
from oncopinion.v1 import models_pb2 as pb

_ALARM = "bold red"


def health_view(health: pb.Health) -> RenderableType:
    parts = [plain(title(health.model), "bold"), *_drift(health), "", *_outcomes(health)]
    if health.damaged:
        left_out = f"{health.damaged} changed record(s) left out; run `oncopinion audit verify`."
        parts.append(plain(left_out, _ALARM))
    return Group(*parts, "")


def _drift(health: pb.Health) -> Iterator[RenderableType]:
    since = f" since {local_time(health.start_time)}" if health.patients else ""
    window = f"{health.patients} patient(s){since}"
    if not health.drift:
        yield plain(f"Drift is not measured on its {window}: its card has no reference.")
        return
    if health.patients < health.least_patients:
        yield plain(f"Drift is not measured yet: {window}, and it takes {health.least_patients}.")
        return
    if drifting := [drift.signal for drift in health.drift if drift.drifting]:
        yield plain(f"DRIFTING in {', '.join(drifting)}, over {window}.", _ALARM)
    else:
        yield plain(f"No drift over {window}.")
    listing = table("Signal", "Patients", "Distance", "Limit", "Largest change", right=(1, 2, 3))
    for drift in health.drift:
        cells = ["", "", "too few patients"]
        if drift.bins:
            most = max(drift.bins, key=lambda one: abs(one.seen - one.usual))
            change = f"{most.name}: {most.seen:.0%}, usually {most.usual:.0%}"
            cells = [f"{drift.distance:.2f}", f"{drift.limit:.2f}", change]
        row = map(plain, (drift.signal, str(drift.patients), *cells))
        listing.add_row(*row, style=_ALARM if drift.drifting else "")
    yield listing
    yield plain(f"Reference: {health.reference}", "dim")


def _outcomes(health: pb.Health) -> Iterator[RenderableType]:
    score = health.outcomes
    scored = f"{score.patients} confirmed outcome(s)"
    if score.HasField("accuracy_limit"):
        yield plain(
            f"{'DEGRADED' if score.degraded else 'Not degraded'} over {scored}. The alarm is at an "
            f"accuracy under {score.accuracy_limit:.2f} or a calibration error over "
            f"{score.calibration_limit:.2f}.",
            _ALARM if score.degraded else "",
        )
    elif score.HasField("expected_accuracy"):
        yield plain(f"Accuracy is not judged yet: {scored}, and it takes {health.least_patients}.")
    else:
        yield plain(f"Accuracy is not judged on its {scored}: its card has none to compare with.")
    if health.months:
        headers = "Patients", "Accuracy", "Expected", "Stated", "Calibration error"
        listing = table("Opinions of", *headers, right=(1, 2, 3, 4, 5))
        for name, one in (*((m.month, m.score) for m in health.months), ("all", score)):
            expected = f"{one.expected_accuracy:.2f}" if one.HasField("expected_accuracy") else ""
            others = (f"{value:.2f}" for value in (one.stated_probability, one.calibration_error))
            listing.add_row(name, str(one.patients), f"{one.accuracy:.2f}", expected, *others)
        yield listing
    if (unscored := health.unscored).ByteSize():
        yield plain(
            f"Not scored: {unscored.not_understood} whose diagnosis was not understood, "
            f"{unscored.outside_labels} with one that the model cannot give, and "
            f"{unscored.unanswered} that it did not answer."
        )
