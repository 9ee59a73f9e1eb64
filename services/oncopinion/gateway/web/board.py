"""The tumor board's pages. Each is one or two of the RPCs, made as the person who is signed in."""

from typing import Any

from google.protobuf.message import Message
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from oncopinion.gateway.web.sessions import Session
from oncopinion.gateway.web.site import Site, status_of
from oncopinion.gateway.web.views import as_page, fragment, page
from oncopinion.knowledge.naming import name_variant
from oncopinion.platform.errors import InputError, NotFoundError
from oncopinion.platform.subjects import opinion_id
from oncopinion.presentation import words
from oncopinion.v1 import cases_pb2, explanation_pb2
from oncopinion.v1 import gateway_pb2 as pb
from oncopinion.v1.case_pb2 import VARIANT_STATUS_PRESENT, Assay, Document, Subject
from oncopinion.v1.opinion_pb2 import (
    VERDICT_AGREE,
    VERDICT_DISAGREE,
    VERDICT_UNSPECIFIED,
    Contrast,
    Feedback,
)

_VERDICTS = {"agree": VERDICT_AGREE, "disagree": VERDICT_DISAGREE}
_DOWNLOADS = {
    "report.html": (explanation_pb2.REPORT_FORMAT_HTML, "text/html; charset=utf-8"),
    "fhir.json": (explanation_pb2.REPORT_FORMAT_FHIR, "application/fhir+json"),
}
_CHOICES = 60


class Visit:
    """One request of someone who is signed in."""

    def __init__(self, site: Site, session: Session, request: Request, form: FormData) -> None:
        self._site, self._session, self._request, self._form = site, session, request, form
        self._id = request.path_params.get("id", "")

    async def new_case(self) -> Response:
        return page("upload.html", self._session)

    async def upload(self) -> Response:
        files = [
            one
            for one in self._form.getlist("files")
            if isinstance(one, UploadFile) and one.filename
        ]
        meeting = self._text("meeting")
        request = pb.AskRequest(
            documents=[Document(content=await one.read()) for one in files],
            assay=Assay(name=self._text("assay")),
            subject=Subject(patient=self._text("patient")),
            reuse=True,
        )
        try:
            if not files:
                raise InputError("choose one or more files")
            name = (await self._call(request)).opinion.id
        except InputError as error:
            return page(
                "error.html",
                self._session,
                status_of(error),
                error=error,
                files=[one.filename for one in files],
            )
        if meeting:
            await self._call(
                cases_pb2.RecordFeedbackRequest(id=name, feedback=Feedback(meeting=meeting))
            )
        return RedirectResponse(f"/opinions/{name}", 303)

    async def opinion(self) -> Response:
        report = await self._call(pb.GetReportRequest(id=self._id))
        opinion, unused = report.opinion, words.unused_findings(report.opinion)
        counted = [
            (position, name_variant(variant))
            for position, variant in enumerate(opinion.case.variants)
            if variant.status == VARIANT_STATUS_PRESENT and position not in unused
        ]
        # In a long list, those that weighed most.
        weighty = [
            name
            for one in opinion.assessments
            for gene in one.explanation.genes
            for name in gene.alterations
        ]
        rank = {name: place for place, name in reversed([*enumerate(weighty)])}
        counted.sort(key=lambda pair: rank.get(pair[1], len(weighty)))
        html = report.content.decode()
        # A patient's text is escaped, so it cannot hold these marks.
        for mark in ("navigation", "actions"):
            part = fragment(
                f"{mark}.html", self._session, opinion=opinion, alterations=counted[:_CHOICES]
            )
            html = html.replace(f"<!--{mark}-->", part, 1)
        return as_page(html)

    async def feedback(self) -> Response:
        given = Feedback(
            verdict=_VERDICTS.get(self._text("verdict"), VERDICT_UNSPECIFIED),
            reason=self._text("reason"),
            confirmed_diagnosis=self._text("confirmed_diagnosis"),
            meeting=self._text("meeting") if "meeting" in self._form else None,
        )
        await self._call(cases_pb2.RecordFeedbackRequest(id=self._id, feedback=given))
        return RedirectResponse(f"/opinions/{opinion_id(self._id)}#feedback", 303)

    async def cases(self) -> Response:
        query = self._request.query_params
        meeting = query.get("meeting", "")
        request = cases_pb2.ListCasesRequest(
            meeting=meeting, before=_number(query.get("before", "0"))
        )
        return page("cases.html", self._session, meeting=meeting, listed=await self._call(request))

    async def part(self) -> Response:
        """A download, or the answer to a question."""
        name, query = self._request.path_params["part"], self._request.query_params
        if name in _DOWNLOADS:
            form, media_type = _DOWNLOADS[name]
            report = await self._call(pb.GetReportRequest(id=self._id, format=form))
            saved_as = {
                "Content-Disposition": f'attachment; filename="{report.opinion.id[:8]}-{name}"'
            }
            return Response(report.content, headers=saved_as, media_type=media_type)
        about: dict[str, Any] = {"id": self._id, "model": query.get("model", "")}
        contrast = Contrast(label=query.get("label", ""), versus=query.get("versus", ""))
        questions: dict[str, Message] = {
            "contrast": pb.ExplainContrastRequest(**about, contrast=contrast),
            "what-if": pb.AskWhatIfRequest(**about, without=map(_number, query.getlist("without"))),
            "differential": pb.AskDifferentialRequest(**about, labels=query.getlist("labels")),
            "similar": cases_pb2.FindSimilarRequest(**about),
        }
        if name not in questions:
            raise NotFoundError("there is no such page")
        answer = await self._call(questions[name])
        opinion = (await self._call(pb.GetOpinionRequest(id=self._id))).opinion
        return page("question.html", self._session, question=name, answer=answer, opinion=opinion)

    async def _call(self, request: Message) -> Any:
        return await self._site.call(request, self._session.caller)

    def _text(self, name: str) -> str:
        value = self._form.get(name)
        return value.strip() if isinstance(value, str) else ""


def _number(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise InputError("the address is not one of this site's")
    return int(text)
