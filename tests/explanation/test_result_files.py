"""The SEG, the SR and the picture, read back by other code than wrote them."""

import io
import re
import subprocess

import cv2
import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.sr.codedict import codes

from oncopinion.platform import errors
from oncopinion_models.lesions.phantoms import phantom
from tests.conftest import run_cli
from tests.dicom import ct_slice, dice, files, on_screen, outlined, ultrasound

# Off center both ways, so that no flip, transposition or missed panel leaves it in place.
SCAN, MASK = phantom(0, center=(0.27, 0.3))
PERSON = {
    "PatientName": "Müller^Zoë",
    "SpecificCharacterSet": "ISO_IR 100",
    "AccessionNumber": "A7",
}
LOOP = np.stack([phantom(0, center=(0.27 + 0.01 * n, 0.3))[0] for n in range(3)])


def two_masses():
    return np.where(np.arange(384) < 192, SCAN, phantom(0, center=(0.75, 0.45))[0])


STUDIES = {
    "still": [ultrasound(SCAN, ImageLaterality="L", **PERSON)],
    "loop": [ultrasound(LOOP, **PERSON)],
    "no scale": [ultrasound(SCAN, pixel_mm=None)],
    "two masses and a second view": [ultrasound(two_masses()), ultrasound(SCAN)],
    "odd tags": [
        ultrasound(
            SCAN,
            PatientSex="U",
            PatientBirthDate="00000000",
            StudyTime="10:11:12",
            StudyDate="2020.01.02",
            NumberOfFrames=1,
        )
    ],
    "a retired class": [ultrasound(SCAN, SOPClassUID="1.2.840.10008.5.1.4.1.1.6")],
    "two studies": [
        ultrasound(SCAN),
        ultrasound(LOOP[2], StudyInstanceUID="2.25.7", SeriesInstanceUID="2.25.8"),
    ],
    "no lesion": [ultrasound(phantom(0, center=(3, 3))[0])],
}


@pytest.fixture(scope="module")
def results(client):
    return {name: client.ask_with_files(*files(*study)) for name, study in STUDIES.items()}


def of_kind(written, ending):
    return [io.BytesIO(file.content) for file in written if file.name.endswith(ending)]


def test_the_segment_lies_on_the_masss_own_pixels(results):
    (opinion, written), (source,) = results["still"], STUDIES["still"]

    (seg,) = map(dcmread, of_kind(written, "seg.dcm"))

    assert dice(seg.pixel_array, on_screen(MASK)) > 0.85
    shift = np.argwhere(seg.pixel_array).mean(0) - np.argwhere(on_screen(MASK)).mean(0)
    assert np.abs(shift).max() < 2.5
    (region,) = opinion.assessments[0].explanation.regions
    assert np.array_equal(seg.pixel_array, outlined(region.view, source))


def test_a_loops_segment_names_its_frame(results):
    (opinion, written), (source,) = results["loop"], STUDIES["loop"]

    (seg,) = map(dcmread, of_kind(written, "seg.dcm"))

    (groups,) = seg.PerFrameFunctionalGroupsSequence
    (reference,) = groups.DerivationImageSequence[0].SourceImageSequence
    number = opinion.assessments[0].explanation.regions[0].view.frame.number
    assert reference.ReferencedFrameNumber == number
    assert reference.ReferencedSOPClassUID == source.SOPClassUID
    assert reference.ReferencedSOPInstanceUID == source.SOPInstanceUID
    truths = [on_screen(phantom(0, center=(0.27 + 0.01 * n, 0.3))[1]) for n in range(3)]
    assert np.argmax([dice(seg.pixel_array, truth) for truth in truths]) == number - 1


def test_results_are_filed_with_their_source_and_the_opinion_keeps_no_name(results):
    (opinion, written), (source,) = results["still"], STUDIES["still"]

    for result in map(dcmread, of_kind(written, ".dcm")):
        for keyword in ("StudyInstanceUID", "PatientID", "PatientName", "AccessionNumber"):
            assert result.get(keyword) == source.get(keyword)
        assert result.SeriesInstanceUID != source.SeriesInstanceUID
        assert "research use only" in result.SeriesDescription
    assert b"ller" not in opinion.case.SerializeToString()


def test_the_report_says_what_the_opinion_says(results):
    opinion, written = results["still"]
    (region,) = opinion.assessments[0].explanation.regions

    (document,) = map(hd.sr.srread, of_kind(written, "sr.dcm"))

    (group,) = document.content.get_volumetric_roi_measurement_groups()
    values = {one.name: one.value for one in group.get_measurements()}
    percent = 100 * region.view.malignant_probability
    assert values[codes.DCM.ProbabilityOfCancer] == pytest.approx(percent, abs=0.1)
    assert values[codes.SCT.LongAxis] == pytest.approx(region.size.longest_mm, abs=0.1)
    (site,) = group.finding_sites
    assert (site.value, site.laterality) == (codes.SCT.Breast, codes.SCT.Left)
    said = {one.name.meaning: one.value.meaning for one in group.get_qualitative_evaluations()}
    assert said == {term.name: term.value for term in region.descriptors}
    (seg,) = map(dcmread, of_kind(written, "seg.dcm"))
    assert group.referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID
    assert group.tracking_uid == seg.SegmentSequence[0].TrackingUID
    texts = " ".join(e.value for e in document.iterall() if e.keyword == "TextValue")
    assert all(words in texts for words in ("35%", "forgo a biopsy", "research", opinion.id))


def test_each_lesion_has_a_segment_and_none_gives_a_report_alone(results):
    segs = [*map(dcmread, of_kind(results["two masses and a second view"][1], "seg.dcm"))]

    assert sorted(len(seg.SegmentSequence) for seg in segs) == [1, 2]
    assert [file.name[-6:] for file in results["no lesion"][1]] == ["sr.dcm"]


def test_the_pictures_outline_is_on_the_mass(results):
    (png,) = of_kind(results["still"][1], ".png")

    picture = cv2.imdecode(np.frombuffer(png.read(), np.uint8), cv2.IMREAD_COLOR).astype(int)
    scan = picture[:533, :640]
    yellow = np.argwhere(scan[..., 2] - scan[..., 0] > 100) * 384 / 640
    mass = np.argwhere(MASK)
    assert yellow.max(0) == pytest.approx(mass.max(0), abs=6)
    assert yellow.min(0)[1] == pytest.approx(mass.min(0)[1], abs=6)


def test_an_abstention_has_no_files_and_an_image_without_a_uid_is_named(client):
    assert client.ask_with_files(*files(ct_slice(1, (0, 0, 0))))[1] == []
    with pytest.raises(errors.MalformedDocumentError, match="document 1 lacks"):
        client.ask_with_files(*files(ultrasound(SeriesInstanceUID=None)))


def test_the_command_writes_them_for_the_user_alone(server, tmp_path):
    (tmp_path / "scan.dcm").write_bytes(*files(*STUDIES["still"]))
    out = tmp_path / "results"

    done = run_cli(
        server.home, "ask", tmp_path / "scan.dcm", "--dicom", out, "--server", server.address
    )

    assert done.returncode == 0, done.stderr
    assert re.search(r"Lesion 1, left: \S+ malignant", done.stdout)
    assert sorted(path.suffix for path in out.iterdir()) == [".dcm", ".dcm", ".png"]
    assert {path.stat().st_mode & 0o077 for path in out.iterdir()} == {0}


@pytest.mark.external
@pytest.mark.parametrize("study", STUDIES)
def test_dciodvfy_finds_no_error(results, study, tmp_path):
    assert results[study][1]
    for content in of_kind(results[study][1], ".dcm"):
        (tmp_path / "result.dcm").write_bytes(content.read())

        said = subprocess.run(["dciodvfy", tmp_path / "result.dcm"], capture_output=True, text=True)

        assert re.search("^(Segmentation|Comprehensive3DSR)$", said.stderr, re.MULTILINE)
        assert [line for line in said.stderr.splitlines() if "Error" in line] == []
