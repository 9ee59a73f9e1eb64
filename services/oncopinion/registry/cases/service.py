"""The RPCs on stored cases: lists, feedback, similar cases and cards."""

import asyncio
import uuid
from collections.abc import Callable
from itertools import chain, islice
from typing import TypeVar

import orjson
import sqlalchemy as sql

from oncopinion.platform import actions, calls
from oncopinion.platform.errors import InputError, NotFoundError, OncopinionError
from oncopinion.platform.subjects import answering
from oncopinion.presentation import words
from oncopinion.registry.audit.log import HEAD
from oncopinion.registry.cases.feedback import checked, latest, with_confirmed_diagnosis
from oncopinion.registry.cases.neighbors import Neighbors
from oncopinion.registry.cases.patients import alterations, identities
from oncopinion.registry.cases.supersession import supersession
from oncopinion.registry.opinions import OpinionStore
from oncopinion.registry.storage.tables import STORED_CONTENT, cards, feedback, meetings, opinions
from oncopinion.registry.store import Store
from oncopinion.v1 import cases_pb2 as pb
from oncopinion.v1.opinion_pb2 import Feedback, Opinion

Result = TypeVar("Result")

_PAGE, _SIMILAR, _MOST_SIMILAR, _LONGEST_USER = 50, 5, 50, 256
_LOOKED_AT = 60
_STORED = sql.select(STORED_CONTENT).where(opinions.c.sequence == sql.bindparam("position"))


class CaseService:
    def __init__(self, store: Store) -> None:
        self._store, self._opinions = store, OpinionStore(store)
        self._neighbors = Neighbors(store.database)

    async def ListCases(self, request: pb.ListCasesRequest) -> pb.ListCasesResponse:
        return await self._writing(lambda connection: self._list(connection, request))

    async def RecordFeedback(self, request: pb.RecordFeedbackRequest) -> pb.RecordFeedbackResponse:
        given = checked(request.feedback)
        given.author = calls.who().actor
        await self._writing(lambda connection: self._add_feedback(connection, request.id, given))
        return pb.RecordFeedbackResponse()

    async def FindSimilar(self, request: pb.FindSimilarRequest) -> pb.FindSimilarResponse:
        if request.count > _MOST_SIMILAR:
            raise InputError(f"ask for {_MOST_SIMILAR} similar cases at most")
        opinion = await self._writing(
            lambda c: self._read(c, request.id, actions.OPINION_QUESTIONED)
        )
        found = await asyncio.to_thread(self._nearest, opinion, request)
        return await self._writing(lambda connection: self._similar(connection, opinion, found))

    async def OfferCard(self, request: pb.OfferCardRequest) -> pb.OfferCardResponse:
        if not (request.user.isprintable() and 0 < len(request.user) <= _LONGEST_USER):
            raise InputError(f"the user is one line of 1 to {_LONGEST_USER} characters")
        return await self._writing(lambda connection: self._offer(connection, request))

    async def AnswerCard(self, request: pb.AnswerCardRequest) -> pb.AnswerCardResponse:
        given = checked(request.feedback)
        await self._writing(lambda connection: self._answer(connection, request.card, given))
        return pb.AnswerCardResponse()

    async def _writing(self, work: Callable[[sql.Connection], Result]) -> Result:
        def run() -> Result:
            with self._store.database.writing() as connection:
                try:
                    return work(connection)
                except NotFoundError as error:  # The record of a denial must be committed.
                    missing = error
            raise missing

        return await asyncio.to_thread(run)

    def _read(
        self, connection: sql.Connection, name: str, action: str, **details: object
    ) -> Opinion:
        found = self._opinions.by_id(connection, name, calls.who(), action, **details)
        if isinstance(found, OncopinionError):
            raise found
        return found

    def _meeting_key(self, meeting: str) -> str:
        return self._store.log.keys.digest(" ".join(meeting.split()).casefold().encode())[:32]

    def _list(
        self, connection: sql.Connection, request: pb.ListCasesRequest
    ) -> pb.ListCasesResponse:
        query = sql.select(opinions.c.id, opinions.c.sequence).where(
            opinions.c.organization == calls.who().organization, opinions.c.erasure.is_(None)
        )
        if request.before:
            query = query.where(opinions.c.sequence < min(request.before, 1 << 62))
        if request.meeting.strip():
            query = query.join(meetings).where(
                meetings.c.meeting == self._meeting_key(request.meeting)
            )
        rows = connection.execute(query.order_by(opinions.c.sequence.desc()).limit(_PAGE + 1)).all()
        response = pb.ListCasesResponse(next_before=rows[-2].sequence if len(rows) > _PAGE else 0)
        for row in rows[:_PAGE]:
            opinion = self._read(connection, row.id, actions.OPINION_LISTED)
            response.cases.append(_summary(opinion))
            response.cases[-1].patient = words.patient_name(opinion.case)
        return response

    def _add_feedback(self, connection: sql.Connection, name: str, given: Feedback) -> None:
        content = given.SerializeToString()
        digest = self._store.log.keys.digest(content)
        position = self._read(
            connection, name, actions.OPINION_JUDGED, feedback=digest
        ).audit.sequence
        record = connection.execute(HEAD).one().sequence
        connection.execute(
            feedback.insert().values(sequence=record, opinion=position, content=content)
        )
        if given.HasField("meeting"):
            connection.execute(meetings.delete().where(meetings.c.opinion == position))
        if given.meeting:
            key = self._meeting_key(given.meeting)
            connection.execute(meetings.insert().values(opinion=position, meeting=key))

    def _nearest(self, opinion: Opinion, request: pb.FindSimilarRequest) -> dict[str, float]:
        """By opinion id. A patient is never a neighbor twice, or their own."""
        digest, count = answering(opinion, request.model).model.digest, request.count or _SIMILAR
        near = self._neighbors.nearest(calls.who().organization, digest, opinion.audit.sequence)
        first, own = list(islice(near, _LOOKED_AT)), identities(opinion.case)
        found: list[tuple[set[str], str, float]] = []
        with self._store.database.reading() as connection:
            confirmed = with_confirmed_diagnosis(connection, [position for position, _ in first])
            for place, (position, distance) in enumerate(chain(first, near)):
                if len(found) == count and place >= len(first):
                    break
                wanted = len(found) < count or position in confirmed
                content = wanted and connection.scalar(_STORED, {"position": position})
                if not content or own & (
                    whose := identities((other := Opinion.FromString(content)).case)
                ):
                    continue
                if supersession(connection, [position]).get(position, other).superseded_by:
                    continue
                same = next((n for n, one in enumerate(found) if one[0] & whose), None)
                # Of one patient's opinions, it is the one with the outcome that a board wants.
                if same is not None and position in confirmed:
                    found[same] = whose, other.id, distance
                elif same is None and len(found) < count:
                    found.append((whose, other.id, distance))
        return {name: distance for _, name, distance in sorted(found, key=lambda one: one[2])}

    def _similar(
        self, connection: sql.Connection, opinion: Opinion, found: dict[str, float]
    ) -> pb.FindSimilarResponse:
        response, own = pb.FindSimilarResponse(), alterations(opinion.case)
        for name, distance in found.items():
            other = self._read(connection, name, actions.OPINION_LISTED)
            response.cases.append(_summary(other))
            response.cases[-1].distance = distance
            if not response.cases[-1].feedback.confirmed_diagnosis:
                earlier = self._confirmed_before_amendment(connection, other)
                response.cases[-1].feedback.MergeFrom(Feedback(confirmed_diagnosis=earlier))
            response.cases[-1].shared_alterations.extend(sorted(own & alterations(other.case)))
        return response

    def _confirmed_before_amendment(self, connection: sql.Connection, opinion: Opinion) -> str:
        """An amended report changes the findings, and not what the patient turned out to have."""
        query = sql.select(opinions.c.sequence, opinions.c.id)
        rows = connection.execute(query.where(opinions.c.id.in_(list(opinion.supersedes))))
        names = {row.sequence: row.id for row in rows}
        if not (confirmed := with_confirmed_diagnosis(connection, list(names))):
            return ""
        earlier = self._read(connection, names[max(confirmed)], actions.OPINION_LISTED)
        return latest(earlier.feedback).confirmed_diagnosis

    def _offer(
        self, connection: sql.Connection, request: pb.OfferCardRequest
    ) -> pb.OfferCardResponse:
        opinion = self._read(
            connection, request.id, actions.OPINION_CARDED, reason=f"for {request.user}"
        )
        # A new marker, or a new model version with the same answer, is no news.
        answers = [
            (words.first_answer(p).label, p.confident, p.recorded_diagnosis.agreement)
            for p in (assessment.prediction for assessment in opinion.assessments)
            if p.ByteSize()
        ]
        caller, patient = calls.who(), words.patient_name(opinion.case)
        whose = caller.organization, caller.actor, request.user, patient
        keys = self._store.log.keys
        topic = keys.digest(orjson.dumps([whose, sorted(alterations(opinion.case)), answers]))
        if connection.scalar(
            sql.select(cards.c.id).where(cards.c.topic == topic, cards.c.answered)
        ):
            return pb.OfferCardResponse()
        card = str(uuid.UUID(keys.digest(f"{topic} {opinion.id}".encode())[:32], version=4))
        connection.execute(cards.delete().where(cards.c.id == card))
        row = {
            "id": card,
            "opinion": opinion.audit.sequence,
            "topic": topic,
            "user": request.user,
            "answered": False,
        }
        connection.execute(cards.insert().values(row))
        return pb.OfferCardResponse(card=card)

    def _answer(self, connection: sql.Connection, card: str, given: Feedback) -> None:
        if not card.isprintable():
            return
        its = cards.c.id == card.strip().lower().removeprefix("urn:uuid:")
        query = sql.select(opinions.c.id, cards.c.user).join(cards)
        own = opinions.c.organization == calls.who().organization
        if row := connection.execute(query.where(its, own)).first():
            given.author = f"{row.user} at {calls.who().actor}"
            self._add_feedback(connection, row.id, given)
            connection.execute(cards.update().where(its).values(answered=True))


def _summary(opinion: Opinion) -> pb.CaseSummary:
    return pb.CaseSummary(
        id=opinion.id,
        time=opinion.create_time,
        recorded_diagnosis="; ".join(dict.fromkeys(d.display for d in opinion.case.diagnoses)),
        answers=[f"{a.model.name}: {words.verdict(a)}" for a in opinion.assessments],
        feedback=latest(opinion.feedback),
        superseded=bool(opinion.superseded_by),
    )
