"""The state of all models, as it follows from the steps in the audit log."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from oncopinion.platform import actions
from oncopinion.platform.errors import NotFoundError
from oncopinion.registry.audit.log import Entry
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.audit_pb2 import AuditRecord
from oncopinion.v1.opinion_pb2 import Approval, ModelVersion, Recall

_SERVING = (actions.MODEL_PROMOTED, actions.MODEL_ROLLED_BACK)


class Step(NamedTuple):
    record: AuditRecord
    entry: Entry


class Catalog:
    """It never changes once made, so threads share it."""

    def __init__(self, steps: Sequence[Step] = ()) -> None:
        self.steps = steps
        self.production = False
        self.versions: dict[str, pb.Version] = {}  # By digest, as are the values below.
        self.champions: dict[str, str] = {}
        self.shadows: dict[str, str] = {}
        self.earlier_champions: dict[str, list[str]] = defaultdict(list)
        self.periods: list[pb.Period] = []
        self._have_served: set[str] = set()
        self._approvals: dict[str, list[tuple[int, Approval]]] = defaultdict(list)
        self._open: dict[tuple[str, pb.Stage.ValueType], pb.Period] = {}
        for step in steps:
            self._take(step)
            self._note_periods(step.record)
        for version in self.versions.values():
            version.stage = self._stage(version)

    def of(self, name: str) -> list[pb.Version]:
        return [version for version in self.versions.values() if version.model.name == name]

    def names(self) -> list[str]:
        return sorted({version.model.name for version in self.versions.values()})

    def known_name(self, name: str) -> str:
        if (tidy := name.strip().lower()) not in self.names():
            raise NotFoundError(f"no such model; the models are: {', '.join(self.names())}")
        return tidy

    def find(self, model: ModelVersion) -> pb.Version:
        versions = self.of(self.known_name(model.name))
        for version in versions:
            if version.model.version == model.version.strip().lower().removeprefix("v"):
                return version
        raise NotFoundError(f"{versions[0].model.name} has the versions 1 to {len(versions)}")

    def may_answer(self, digest: str) -> bool:
        """A former champion may, since a replica keeps it until its successor is loaded."""
        return digest in self._have_served and self.versions[digest].model.name in self.champions

    def approval_at(self, digest: str, sequence: int) -> Approval:
        given = [one for position, one in self._approvals.get(digest, ()) if position < sequence]
        return given[-1] if given else Approval()

    def _take(self, step: Step) -> None:
        record, action = step.record, step.record.action
        if action == actions.PRODUCTION_BEGUN:
            self._begin_production()
        elif action == actions.MODEL_REGISTERED:
            self.versions[record.models[0].digest] = pb.Version(
                model=record.models[0],
                registrant=record.actor,
                register_time=record.time,
                checks=step.entry.get("checks"),
            )
        elif action not in (actions.MODEL_REJECTED, actions.MODEL_FLAGGED):
            self._change(self.versions[record.models[0].digest], record)

    def _change(self, version: pb.Version, record: AuditRecord) -> None:
        name, digest, action = version.model.name, version.model.digest, record.action
        earlier = self.earlier_champions[name]
        if action == actions.MODEL_APPROVED:
            approval = Approval(
                approver=record.actor, time=record.time, for_evaluation=not self.production
            )
            version.approval.CopyFrom(approval)
            self._approvals[digest].append((record.receipt.sequence, approval))
            return
        if action == actions.MODEL_SHADOWED:
            self.shadows[name] = digest
            return
        if self.shadows.get(name) == digest or action == actions.MODEL_RETIRED:
            self.shadows.pop(name, None)
        if action in (actions.MODEL_PROMOTED, actions.MODEL_RETIRED) and name in self.champions:
            earlier.append(self.champions.pop(name))
        if action in (*_SERVING, actions.MODEL_RECALLED) and digest in earlier:
            earlier.remove(digest)
        if action in _SERVING:
            self.champions[name] = digest
            self._have_served.add(digest)
        elif action == actions.MODEL_RECALLED:
            recall = Recall(actor=record.actor, time=record.time, reason=record.reason)
            version.recall.CopyFrom(recall)
            self._have_served.discard(digest)
            if self.champions.get(name) == digest:
                del self.champions[name]

    def _begin_production(self) -> None:
        """Nothing that was approved for evaluation carries over."""
        self.production = True
        for held in (self.champions, self.shadows, self.earlier_champions, self._have_served):
            held.clear()
        for version in self.versions.values():
            version.ClearField("approval")

    def _note_periods(self, record: AuditRecord) -> None:
        live = [(digest, pb.STAGE_CHAMPION) for digest in self.champions.values()]
        live += [
            (digest, pb.STAGE_SHADOW)
            for name, digest in self.shadows.items()
            if name in self.champions
        ]
        for ended in self._open.keys() - live:
            self._open.pop(ended).end_time.CopyFrom(record.time)
        for digest, stage in live:
            if (digest, stage) not in self._open:
                version = self.versions[digest]
                self._open[digest, stage] = pb.Period(
                    model=version.model,
                    stage=stage,
                    start_time=record.time,
                    approval=version.approval,
                )
                self.periods.append(self._open[digest, stage])

    def _stage(self, version: pb.Version) -> pb.Stage.ValueType:
        name, digest = version.model.name, version.model.digest
        if version.HasField("recall"):
            return pb.STAGE_RECALLED
        if self.champions.get(name) == digest:
            return pb.STAGE_CHAMPION
        if self.shadows.get(name) == digest:
            return pb.STAGE_SHADOW
        return pb.STAGE_APPROVED if version.HasField("approval") else pb.STAGE_REGISTERED
