"""A submission under the site's settings: what it names is fetched, and all is read as one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oncopinion.intake.assays import Assays
from oncopinion.intake.formats import FETCHED_RECORD
from oncopinion.intake.linking import Linking
from oncopinion.intake.reader import read_case
from oncopinion.knowledge.panels import Panels
from oncopinion.platform.errors import ConfigurationError, InputError
from oncopinion.platform.settings import ServerSettings, Settings
from oncopinion.platform.subjects import is_by_reference, wants_record
from oncopinion.v1.case_pb2 import Subject
from oncopinion.v1.intake_pb2 import CaseResult, Submission

if TYPE_CHECKING:
    from oncopinion.intake.dicom.case import StorePixels

_LONGEST_NAME = 512


class Submissions:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._assays = Assays(settings.assays, Panels(settings.home))

    def read(
        self, submission: Submission, contents: list[bytes], store: "StorePixels | None" = None
    ) -> CaseResult:
        subject = submission.subject
        if len(subject.patient) > _LONGEST_NAME:
            raise InputError(f"the patient's id is over {_LONGEST_NAME} characters")
        if submission.needs_archive:
            self._archive()
        fetched = is_by_reference(subject, len(contents)) and self._fetch(subject, len(contents))
        return read_case(
            contents,
            submission.assay,
            self._assays,
            fetched=fetched or {},
            linking=Linking(subject.patient.strip(), self._settings.patient_id_systems),
            store=store,
            with_headers=submission.with_headers,
        )

    def store(self, objects: Sequence[bytes]) -> None:
        from oncopinion.intake.remote.dicomweb import store_objects

        if objects:
            store_objects(self._archive(), objects)

    def _fetch(self, subject: Subject, documents: int) -> dict[str, bytes]:
        # Most requests fetch nothing, and these imports take a third of a second.
        from oncopinion.intake.remote.fhir import fetch_record

        fetched = {}
        if wants_record(subject, documents):
            if not self._settings.fhir:
                raise ConfigurationError("no record can be fetched: the settings have no `fhir`")
            fetched[FETCHED_RECORD] = fetch_record(self._settings.fhir, subject.patient.strip())
        if subject.study_uids:
            from oncopinion.intake.remote.dicomweb import fetch_studies

            objects = fetch_studies(self._archive(), subject.study_uids)
            fetched |= {f"fetched object {n}": one for n, one in enumerate(objects, start=1)}
        return fetched

    def _archive(self) -> ServerSettings:
        if not self._settings.dicomweb:
            raise ConfigurationError("there is no archive: the settings have no `dicomweb`")
        return self._settings.dicomweb
