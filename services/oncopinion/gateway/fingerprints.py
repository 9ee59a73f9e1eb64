"""What makes two requests the same, however their documents are cut into parts."""

import hashlib
from collections.abc import Iterable

from oncopinion.platform.errors import InputError
from oncopinion.platform.subjects import names_of
from oncopinion.v1.case_pb2 import Document
from oncopinion.v1.gateway_pb2 import AskRequest
from oncopinion.v1.opinion_pb2 import Opinion
from oncopinion.v1.registry_pb2 import RequestKey

_LONGEST_ID = 128


class Fingerprint:
    """It does no work for a request without an id."""

    def __init__(self, request: AskRequest) -> None:
        if len(request.request_id) > _LONGEST_ID:
            raise InputError(f"a request id is at most {_LONGEST_ID} characters")
        if request.reuse and request.request_id:
            raise InputError("give `request_id` or `reuse`, not both")
        self._id, self._request = request.request_id, request
        self._finished, self._open = hashlib.sha256(), hashlib.sha256()
        self.key: RequestKey | None = None  # Once all documents have come.

    def add(self, documents: Iterable[Document]) -> "Fingerprint":
        for document in documents if self._id else ():
            if not document.continues:
                self._finished.update(self._open.digest())
                self._open = hashlib.sha256()
            self._open.update(document.content)
        return self

    def finish(self) -> "Fingerprint":
        if self._id:
            asked = self._request
            question = AskRequest(model=asked.model)
            for name in ("assay", "contrast", "subject"):
                if (part := getattr(asked, name)).ByteSize():
                    getattr(question, name).CopyFrom(part)
            self._finished.update(
                self._open.digest() + question.SerializeToString(deterministic=True)
            )
            self.key = RequestKey(id=self._id, fingerprint=self._finished.digest())
        return self


def key_of_case(opinion: Opinion) -> RequestKey | None:
    """The same for documents that differ only in what intake has no use for."""
    if not any(names_of(opinion.case.patient)):  # Two people may have the same findings.
        return None
    same = Opinion(case=opinion.case, warnings=opinion.warnings)
    same.evidence.digest = opinion.evidence.digest
    for one in opinion.assessments:
        kept = same.assessments.add(model=one.model, references=one.references)
        kept.explanation.contrast.CopyFrom(one.explanation.contrast)
        kept.abstention.reason = one.abstention.reason
    digest = hashlib.sha256(same.SerializeToString(deterministic=True))
    return RequestKey(id=digest.hexdigest(), fingerprint=digest.digest(), of_the_case=True)
