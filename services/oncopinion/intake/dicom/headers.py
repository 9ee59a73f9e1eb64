"""What a result object must copy from its source to be filed with it."""

import re

from pydicom import Dataset

from oncopinion.intake.dicom.identity import iso_date
from oncopinion.intake.dicom.objects import DicomObject

# Type 2 in a result: present, though perhaps empty.
_ALWAYS = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_IF_PRESENT = (
    "IssuerOfPatientID",
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "SOPInstanceUID",
    "Rows",
    "Columns",
    "NumberOfFrames",
    "PatientOrientation",
    "LossyImageCompression",
)


def result_header(found: DicomObject) -> str:
    header = Dataset()
    header.SOPClassUID, header.Modality = found.sop_class, found.modality
    for keyword in _ALWAYS:
        setattr(header, keyword, found.text(keyword))
    # A malformed value is put right or left empty, which a result's reader accepts.
    for keyword in ("PatientBirthDate", "StudyDate"):
        setattr(header, keyword, iso_date(found.text(keyword)).replace("-", ""))
    time = re.fullmatch(
        r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", found.text("StudyTime").replace(":", "")
    )
    header.StudyTime = time[0] if time else ""
    sex = found.text("PatientSex").upper()[:1]
    header.PatientSex = sex if sex in ("F", "M", "O") else ""
    for keyword in _IF_PRESENT:
        if found.dataset.get(keyword):
            setattr(header, keyword, found.dataset.get(keyword))
    return header.to_json()
