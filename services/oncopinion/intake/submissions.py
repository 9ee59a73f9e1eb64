"""A submission under the site's settings: what it names is fetched, and all is read as one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oncopinion.intake.assays import Assays
from oncopinion.intake.formats import FETCHED_RECORD
from oncopinion.intake.linking import Linking
from oncopinion.intake.reader import read_case
from oncopinion.knowledge.panels import Panels
from oncopinion.platform.errors import ConfigurationError, InputError
from oncopinion.platform.sections import Servers, ServerSettings
from oncopinion.platform.settings import Settings
from oncopinion.platform.subjects import is_by_reference, wants_record
from oncopinion.v1.case_pb2 import Subject
from oncopinion.v1.intake_pb2 import CaseResult, Submission

if TYPE_CHECKING:
    from oncopinion.intake.dicom.case import StorePixels

_LONGEST_NAME = 512
_UNSET = "for the caller's organization, the settings have no"


class Submissions:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._assays = Assays(settings.assays, Panels(settings.home))

    def read(
        self, submission: Submission, contents: list[bytes], store: "StorePixels | None" = None
    ) -> CaseResult:
        subject, servers = submission.subject, self._settings.servers_of(submission.organization)
        if len(subject.patient) > _LONGEST_NAME:
            raise InputError(f"the patient's id is over {_LONGEST_NAME} characters")
        if submission.needs_archive:
            _archive(servers)
        fetched = is_by_reference(subject, len(contents)) and _fetch(
            servers, subject, len(contents)
        )
        return read_case(
            contents,
            submission.assay,
            self._assays,
            fetched=fetched or {},
            linking=Linking(subject.patient.strip(), self._settings.patient_id_systems),
            store=store,
            with_headers=submission.with_headers,
        )

    def store(self, objects: Sequence[bytes], organization: str = "") -> None:
        from oncopinion.intake.remote.dicomweb import store_objects

        if objects:
            store_objects(_archive(self._settings.servers_of(organization)), objects)


def _fetch(servers: Servers, subject: Subject, documents: int) -> dict[str, bytes]:
    # Most requests fetch nothing, and these imports take a third of a second.
    from oncopinion.intake.remote.fhir import fetch_record

    fetched = {}
    if wants_record(subject, documents):
        if not servers.fhir:
            raise ConfigurationError(f"no record can be fetched: {_UNSET} `fhir`")
        fetched[FETCHED_RECORD] = fetch_record(servers.fhir, subject.patient.strip())
    if subject.study_uids:
        from oncopinion.intake.remote.dicomweb import fetch_studies

        objects = fetch_studies(_archive(servers), subject.study_uids)
        fetched |= {f"fetched object {n}": one for n, one in enumerate(objects, start=1)}
    return fetched


def _archive(servers: Servers) -> ServerSettings:
    if not servers.dicomweb:
        raise ConfigurationError(f"there is no archive: {_UNSET} `dicomweb`")
    return servers.dicomweb
