"""The body part and the side. Descriptions are searched for known words, and are not kept."""

import re

from oncopinion.intake.dicom.objects import DicomObject
from oncopinion.v1 import image_pb2 as pb

# The first that matches wins: "breast and axilla" is a breast study.
_BODY_PARTS = {
    "BREAST": r"breast|(intra)?mamm[aeio]|mamas?\b|seins?\b|piersi|axillary tail",
    "AXILLA": r"axill",
    "THYROID": r"thyroid",
    "NECK": r"neck|parotid|salivary",
    "CAROTID": r"carotid",
    "HEART": r"heart|cardi|echocard|tte\b|epicardial|intracardiac",
    "LIVER": r"liver|hepat",
    "KIDNEY": r"kidney|renal",
    "ABDOMEN": r"abd|gallbladder|pancrea|spleen|retroperit",
    "FETUS": r"ob\b|obstet|fetal|foetal|pregnan",
    "PELVIS": r"pelvi|gyn|uter|ovar|bladder|endovaginal|endocavitary",
    "PROSTATE": r"prostat|endorectal",
    "SCROTUM": r"scrot|testi[cs]|testes",
    "LYMPHNODE": r"lymph|groin|inguinal",
    "VESSEL": r"vascular|venous|vein|arter|aort|dvt\b",
    "EXTREMITY": r"extremit|musculosk|msk\b|shoulder|elbow|wrist|knee|ankle|thigh|hip\b",
    "HEAD": r"head\b|brain|transcranial",
    "CHEST": r"chest|thora[xc]|lung",
}
_BODY_PART_WORDS = {part: re.compile(rf"\b(?:{words})") for part, words in _BODY_PARTS.items()}
_CLOCK = re.compile(
    r"(?<![\d:])0?(1[0-2]|[1-9]) ?(?::[03]0(?![\d:])|o.?clock|oc\b|uhr)", re.IGNORECASE
)
_NOT_A_PART = ("UNKNOWN", "OTHER", "NONE", "NA", "SMALLPART", "SMALLPARTS")
_SIDE_WORDS = {
    pb.LATERALITY_LEFT: re.compile(r"\b(left|lt|links|gauche)\b|^l$|\bl (?=breast)|breast l\b"),
    pb.LATERALITY_RIGHT: re.compile(r"\b(right|rt|rechts|droit)\b|^r$|\br (?=breast)|breast r\b"),
}


def body_part(found: DicomObject) -> str:
    tagged = re.sub("[^A-Z]", "", found.text("BodyPartExamined").upper())[:16]
    series, study = (_named_part(found.text(f"{of}Description")) for of in ("Series", "Study"))
    tagged = "BREAST" if re.search("BREAST|^MAM", tagged) else tagged
    if tagged in ("CHEST", "THORAX") and "BREAST" in (series, study):
        tagged = "BREAST"
    if series == "CHEST" and "BREAST" in (tagged, study):
        series = "BREAST"  # As in "near the chest wall".
    if tagged == "BREAST":
        # The tag often follows a preset, and stays on for the axilla or the next patient.
        return series or (study if study not in ("", "CHEST") else tagged)
    if tagged and tagged not in _NOT_A_PART:
        return tagged
    coded = [str(item.get("CodeMeaning")) for item in found.get("AnatomicRegionSequence") or ()]
    others = [found.text("StudyDescription"), found.text("ProtocolName")]
    # An ultrasound's third image type is the scanner's preset.
    others += map(str, found.values("ImageType")[2:3]) if found.modality == "US" else ()
    return next(filter(None, [*map(_named_part, coded), series, *map(_named_part, others)]), "")


def laterality(found: DicomObject) -> pb.Laterality.ValueType:
    """Sources that disagree give no side."""
    texts = [
        str(found.of_frame(0, "FrameAnatomySequence", "FrameLaterality") or ""),
        *map(
            found.text, ("ImageLaterality", "Laterality", "BodyPartExamined", "SeriesDescription")
        ),
    ]
    study = _words(found.text("StudyDescription"))
    if (
        sum(bool(words.search(study)) for words in _SIDE_WORDS.values()) == 1
        and "bilat" not in study
    ):
        texts.append(study)
    sides = {s for text in texts for s, words in _SIDE_WORDS.items() if words.search(_words(text))}
    return sides.pop() if len(sides) == 1 else pb.LATERALITY_UNSPECIFIED


def clock_position(found: DicomObject) -> int:
    named = _CLOCK.search(f"{found.text('SeriesDescription')} {found.text('ImageComments')}")
    return int(named[1]) if named else 0


def _words(text: str) -> str:
    return re.sub("[^a-z]+", " ", text.lower()).strip()


def _named_part(text: str) -> str:
    words = _words(text)
    return next((part for part, named in _BODY_PART_WORDS.items() if named.search(words)), "")
