"""Versions, their history and audit records in the terminal."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import Group, RenderableType

from oncopinion.cli.terminal import local_time, plain, table
from oncopinion.presentation.words import approver, percent
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.audit_pb2 import AuditRecord
from oncopinion.v1.opinion_pb2 import ClassProbability, ModelVersion


def title(model: ModelVersion) -> str:
    return f"{model.name} version {model.version}" if model.version else model.name


def stage_name(stage: pb.Stage.ValueType) -> str:
    return pb.Stage.Name(stage).removeprefix("STAGE_").lower()


def version_lines(version: pb.Version) -> Iterator[str]:
    yield f"{title(version.model)}: {stage_name(version.stage)}"
    yield f"  {version.model.digest}"
    yield f"  Registered by {version.registrant} on {local_time(version.register_time)}."
    yield from (f"  {check}" for check in version.checks)
    if version.HasField("approval"):
        yield f"  Approved by {approver(version.approval)} on {local_time(version.approval.time)}."
    if version.HasField("recall"):
        recall = version.recall
        yield f"  Recalled by {recall.actor} on {local_time(recall.time)}: {recall.reason}"


def versions_view(versions: Iterable[pb.Version], devices: Mapping[str, str]) -> RenderableType:
    listing = table("Model", "Version", "Stage", "Device", "Approved by", right=(1,))
    for version in versions:
        model = version.model
        listing.add_row(
            model.name,
            model.version,
            stage_name(version.stage),
            devices.get(model.digest, ""),
            plain(approver(version.approval)),
        )
    return listing


def record_line(record: AuditRecord) -> str:
    details = (
        record.action,
        f"by {record.actor}",
        record.organization and f"at {record.organization}",
        record.method,
        record.opinion,
        ", ".join(f"{m.name}:{m.version}".rstrip(":") for m in record.models),
        record.count and f"x{record.count}",
        record.reason and f"({record.reason})",
    )
    said = " ".join(str(detail) for detail in details if detail)
    return f"{record.receipt.sequence:>6}  {local_time(record.time)}  {said}"


def history_lines(history: pb.GetHistoryResponse) -> Iterator[str]:
    yield (
        "Live, as decided; `oncopinion model opinions` shows what answered"
        if history.periods
        else "Nothing was live."
    )
    for period in history.periods:
        end = local_time(period.end_time) if period.HasField("end_time") else "now"
        role = f"{title(period.model)} as {stage_name(period.stage)}"
        yield f"  {role}, approved by {approver(period.approval)}"
        yield f"    {local_time(period.start_time)} to {end}"
    if history.steps:
        yield "Steps"
        yield from map(record_line, history.steps)


def comparison_view(comparison: pb.CompareShadowResponse) -> RenderableType:
    total = sum(pair.count for pair in comparison.pairs)
    differing = [pair for pair in comparison.pairs if pair.champion != pair.shadow]
    if not total:
        return plain(f"{title(comparison.model)} has not run as a shadow on any opinion yet.")
    count = sum(pair.count for pair in differing)
    summary = (
        f"As a shadow, {title(comparison.model)} gave another first answer than "
        f"version {comparison.champion.version} on {count} of {total} opinions "
        f"({count / total:.1%}). This does not say which was right."
    )
    pairs, cases = (
        table("Champion", "Shadow", "Opinions", right=(2,)),
        table("Opinion", "Champion", "Shadow"),
    )
    cases.columns[0].no_wrap = True
    for pair in differing:
        pairs.add_row(plain(pair.champion), plain(pair.shadow), str(pair.count))
    for case in comparison.disagreements:
        cases.add_row(case.opinion, plain(_answer(case.champion)), plain(_answer(case.shadow)))
    listings = [part for listing in (pairs, cases) if listing.rows for part in ("", listing)]
    return Group(plain(summary), *listings)


def _answer(answer: ClassProbability) -> str:
    return f"{answer.label} {percent(answer.probability)}" if answer.probability else answer.label
