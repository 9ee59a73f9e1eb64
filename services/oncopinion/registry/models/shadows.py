"""What shadows would have answered."""

from collections.abc import Sequence

import sqlalchemy as sql

from oncopinion.platform import actions
from oncopinion.platform.errors import NotFoundError
from oncopinion.registry.audit.log import event, named
from oncopinion.registry.storage.tables import opinions, shadow_answers
from oncopinion.registry.store import Store
from oncopinion.v1.models_pb2 import CompareShadowResponse
from oncopinion.v1.opinion_pb2 import ClassProbability, ModelVersion
from oncopinion.v1.registry_pb2 import Caller, ShadowRecord

_LISTED = 100


def record_shadows(store: Store, records: Sequence[ShadowRecord]) -> None:
    positions = opinions.c.sequence.in_([record.sequence for record in records])
    query = sql.select(opinions.c.sequence).where(positions, opinions.c.erasure.is_(None))
    with store.database.writing() as connection:
        kept = set(connection.scalars(query))
        rows = [
            {
                "opinion": record.sequence,
                "digest": record.digest,
                "organization": record.organization,
                "champion_digest": record.champion_digest,
                "champion": record.champion.label,
                "champion_probability": record.champion.probability,
                "shadow": record.shadow.label,
                "shadow_probability": record.shadow.probability,
            }
            for record in records
            if record.sequence in kept
        ]
        if rows:
            connection.execute(shadow_answers.insert(), rows)


def compare_shadow(store: Store, asked: ModelVersion, caller: Caller) -> CompareShadowResponse:
    catalog = store.catalog()
    if asked.version:
        model = catalog.find(asked).model
    elif digest := catalog.shadows.get(catalog.known_name(asked.name)):
        model = catalog.versions[digest].model
    else:
        raise NotFoundError("the model has no shadow now; name a version that was one")
    store.audit(event(actions.SHADOW_COMPARED, caller, models=named([model])))
    answers, response = shadow_answers.c, CompareShadowResponse(model=model)
    latest = sql.select(answers.champion_digest).where(answers.digest == model.digest)
    with store.database.reading() as connection:
        if not (beside := connection.scalar(latest.order_by(answers.opinion.desc()).limit(1))):
            return response
    response.champion.CopyFrom(store.catalog().versions[beside].model)
    its = (answers.digest == model.digest) & (answers.champion_digest == beside)
    pair = answers.champion, answers.shadow
    counts = sql.select(*pair, sql.func.count()).where(its).group_by(*pair)
    differing = (
        sql.select(shadow_answers, opinions.c.id)
        .join(opinions)
        .where(its, answers.champion != answers.shadow, answers.organization == caller.organization)
    )
    with store.database.reading() as connection:
        for champion, shadow, count in connection.execute(
            counts.order_by(sql.func.count().desc(), *pair)
        ):
            response.pairs.add(champion=champion, shadow=shadow, count=count)
        for row in connection.execute(differing.order_by(answers.opinion.desc()).limit(_LISTED)):
            response.disagreements.add(
                opinion=row.id,
                champion=ClassProbability(label=row.champion, probability=row.champion_probability),
                shadow=ClassProbability(label=row.shadow, probability=row.shadow_probability),
            )
    return response
