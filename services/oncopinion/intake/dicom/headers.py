"""What a result object must copy from its source to be filed with it."""

from pydicom import Dataset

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
    for keyword in _IF_PRESENT:
        if found.dataset.get(keyword):
            setattr(header, keyword, found.dataset.get(keyword))
    return header.to_json()
