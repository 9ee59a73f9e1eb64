"""One version's recent patients and outcomes, beside its card."""

from collections import defaultdict
from collections.abc import Iterable

from oncopinion.bundle.card import Card
from oncopinion.bundle.files import Bundle
from oncopinion.bundle.reference import Outcome, by_signal
from oncopinion.platform import actions
from oncopinion.platform.errors import InputError, NotFoundError, PermissionDeniedError
from oncopinion.registry.audit.log import event, named
from oncopinion.registry.models.catalog import Catalog
from oncopinion.registry.monitoring.alarms import LEAST_PATIENTS, drift_of, overall, score
from oncopinion.registry.monitoring.windows import Answered, Windows
from oncopinion.registry.store import Store
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.opinion_pb2 import ModelVersion
from oncopinion.v1.registry_pb2 import Caller

_PATIENTS, _MOST_PATIENTS = 500, 5000
_LONGEST_ORGANIZATION = 256


def monitor(store: Store, asked: pb.MonitorModelRequest, caller: Caller) -> pb.MonitorModelResponse:
    organization, patients = asked.organization.strip(), asked.patients or _PATIENTS
    if not LEAST_PATIENTS <= patients <= _MOST_PATIENTS:
        raise InputError(f"ask for {LEAST_PATIENTS} to {_MOST_PATIENTS:,} patients")
    if len(organization) > _LONGEST_ORGANIZATION or not organization.isprintable():
        raise InputError(f"an organization is one line of up to {_LONGEST_ORGANIZATION} characters")
    if organization and caller.organization not in ("", organization):
        raise PermissionDeniedError("ask about your own organization, or about all together")
    models = _asked_about(store.catalog(), asked.model)
    store.audit(event(actions.MONITORING_READ, caller, models=named(models), reason=organization))
    return pb.MonitorModelResponse(
        models=[health_of(store, model, organization, patients) for model in models]
    )


def champions(catalog: Catalog) -> list[ModelVersion]:
    return [catalog.versions[digest].model for _, digest in sorted(catalog.champions.items())]


def health_of(
    store: Store, model: ModelVersion, organization: str = "", patients: int = _PATIENTS
) -> pb.Health:
    card = Bundle.fetch_card(store.bundles, model.digest)
    health = pb.Health(model=model, least_patients=LEAST_PATIENTS)
    with store.database.reading() as connection:
        windows = Windows(connection, store.log, model.digest, organization)
        _add_drift(health, card, windows.latest(patients))
        _add_outcomes(health, card, windows.confirmed(patients), patients)
    health.damaged = len(windows.damaged)
    return health


def _asked_about(catalog: Catalog, asked: ModelVersion) -> list[ModelVersion]:
    if asked.version:
        return [catalog.find(asked).model]
    name = asked.name and catalog.known_name(asked.name)
    if name and name not in catalog.champions:
        raise NotFoundError("the model has no champion now; name a version")
    return [model for model in champions(catalog) if name in ("", model.name)]


def _add_drift(health: pb.Health, card: Card, latest: Iterable[Answered]) -> None:
    patients = []
    for opinion, assessment, _ in latest:
        patients.append(card.signals(opinion.case, assessment))
        health.start_time.CopyFrom(opinion.create_time)
    health.patients = len(patients)
    if card.reference:
        health.reference, values = card.reference.source, by_signal(patients)
        for name, usual in card.reference.signals.items():
            health.drift.append(drift_of(name, usual, values[name]))


def _add_outcomes(
    health: pb.Health, card: Card, confirmed: Iterable[tuple[Answered, str]], most: int
) -> None:
    outcomes: list[Outcome] = []
    months: defaultdict[str, list[Outcome]] = defaultdict(list)
    for (opinion, assessment, _), diagnosis in confirmed:
        if not assessment.prediction.classes:
            health.unscored.unanswered += 1
        elif (truth := card.truth_in(diagnosis)) is None:
            health.unscored.not_understood += 1
        elif truth not in card.labels:
            health.unscored.outside_labels += 1
        else:
            first = assessment.prediction.classes[0]
            outcomes.append(Outcome(truth, first.label, first.probability))
            months[f"{opinion.create_time.ToDatetime():%Y-%m}"].append(outcomes[-1])
            if len(outcomes) == most:
                break
    usual = card.reference.performance if card.reference else None
    health.outcomes.CopyFrom(score(outcomes, usual))
    if usual and not outcomes:
        health.outcomes.expected_accuracy = overall(usual).right / overall(usual).patients
    for month in sorted(months):
        health.months.add(month=month, score=score(months[month], usual))
