"""DICOM files, series and archives."""

import gzip
import io
import logging
import zipfile
from contextlib import suppress

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, uid
from scipy.spatial.transform import Rotation

from oncopinion.platform import errors
from oncopinion.v1 import case_pb2
from tests import fhir
from tests.dicom import PYDICOM_FILES, ct_slice, files, messages, read, ultrasound, zipped


def series(depths, **tags):
    return [ct_slice(n, (0, 0, depth), **tags) for n, depth in enumerate(depths, start=1)]


@settings(max_examples=25)
@given(st.permutations(range(5)), st.permutations(range(5)), st.integers(0, 999))
def test_slices_are_ordered_by_place_whatever_their_numbers_and_plane(numbers, sent, seed):
    across, down, normal = Rotation.random(rng=seed).as_matrix().T
    slices = [
        ct_slice(number + 1, 30 * across + 2.5 * place * normal, [*across, *down])
        for place, number in enumerate(numbers)
    ]

    case, (volume,) = read(*(slices[position] for position in sent))

    assert volume[:, 0, 0].tolist() == [number + 1 for number in numbers]
    assert [f.instance_uid for f in case.images[0].frames] == [s.SOPInstanceUID for s in slices]
    assert case.images[0].placement.slice_mm == pytest.approx(2.5, abs=1e-3)
    assert not case.notes


def test_a_missing_slice_is_noted_and_gives_no_slice_distance():
    slices = series([0, 2, 4, 6, 8])

    case, _ = read(*slices[:2], *slices[3:])

    assert "slices may be missing: there is a gap of 4 mm" in messages(case)
    assert case.images[0].placement.incomplete
    assert not case.images[0].placement.HasField("slice_mm")


def test_tilt_is_measured_from_the_positions():
    case, _ = read(*(ct_slice(n, (0, n, n)) for n in (1, 2, 3)))

    assert case.images[0].placement.tilt_degrees == pytest.approx(45)
    assert "tilted by 45.0 degrees" in messages(case)


def test_a_localizer_and_a_second_phase_are_volumes_of_their_own():
    localizer = ct_slice(7, (0, 0, 0), [0, 1, 0, 0, 0, -1])

    case, volumes = read(*series([0, 2, 4, 0, 2, 4]), localizer)

    assert [volume[:, 0, 0].tolist() for volume in volumes] == [[1, 2, 3], [4, 5, 6], [7]]
    assert "positions repeat" in messages(case)


def test_each_slice_has_its_own_rescale():
    first, second = series([0, 1])
    first.RescaleSlope, first.RescaleIntercept = 1, -1024
    second.RescaleSlope, second.RescaleIntercept = 0.25, 3

    _, (volume,) = read(first, second)

    assert volume[:, 0, 0].tolist() == [1 - 1024, 2 * 0.25 + 3]


def test_monochrome1_is_turned_so_that_higher_is_brighter():
    pixels = np.array([[0, 95, 4095]], np.uint16)

    _, (volume,) = read(
        ct_slice(1, (0, 0, 0), pixels=pixels, PhotometricInterpretation="MONOCHROME1")
    )

    assert volume.tolist() == [[[4095, 4000, 0]]]


def test_a_picture_with_no_geometry_is_given_none():
    bare = ct_slice(1, (0, 0, 0), ImagePositionPatient=None, PixelSpacing=None)

    (image,) = read(bare)[0].images

    assert (image.HasField("placement"), image.HasField("spacing")) == (False, False)


@pytest.mark.parametrize(
    "name", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"]
)
def test_every_lossless_syntax_gives_the_plain_files_values(name):
    plain = (PYDICOM_FILES / "MR_small.dcm").read_bytes()

    _, (volume,) = read((PYDICOM_FILES / f"MR_small_{name}.dcm").read_bytes())

    assert volume.tobytes() == plain[-8192 - 138 : -138]


def test_a_sign_that_disagrees_with_the_codestream_is_put_right():
    (image,) = read((PYDICOM_FILES / "J2K_pixelrep_mismatch.dcm").read_bytes())[0].images

    assert (image.min_value, image.max_value) == (-2000, 1896)


def test_other_objects_and_copies_are_set_aside_and_no_slice_with_them():
    slices = series([0, 2, 4])
    plan = ct_slice(9, (0, 0, 3), SOPClassUID=uid.RTDoseStorage)

    case, (volume,) = read(slices[0], plan, *slices[1:], slices[1])

    assert volume[:, 0, 0].tolist() == [1, 2, 3]
    assert [(note.source, note.message) for note in case.notes] == [
        ("document 2", "not an image: RT Dose Storage"),
        ("document 5", "a second copy of document 3"),
    ]


def test_two_images_with_one_uid_are_refused():
    with pytest.raises(errors.MalformedDocumentError, match="one SOP Instance UID"):
        read(*series([0, 2], SOPInstanceUID="2.25.9"))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_an_exported_disc_gives_its_images_and_notes_the_rest(method):
    members = {f"DICOM/IM{n}": one for n, one in enumerate(series([4, 0, 2]))}
    extras = {
        "README.TXT": b"Open the viewer.",
        "index.htm": b"<html>",
        "viewer.exe": b"MZ\0\0",
        "autorun.inf": b"[autorun]\nopen=viewer.exe",
        "__MACOSX/._IM0": b"\0\5",
    }

    case, (volume,) = read(zipped(members | extras, method))

    assert volume[:, 0, 0].tolist() == [2, 3, 1]
    assert len(case.notes) == 4


def test_gzip_and_a_missing_preamble_change_nothing():
    dataset = ct_slice(5, (0, 0, 0))
    (whole,), bare = files(dataset), io.BytesIO()
    Dataset(dict(dataset)).save_as(bare, implicit_vr=True)

    assert read(gzip.compress(whole))[0] == read(bare.getvalue())[0] == read(whole)[0]


@pytest.mark.parametrize("name", ["MR_small_implicit", "MR_small_RLE", "MR_small_jp2klossless"])
def test_a_file_cut_anywhere_before_its_last_pixel_is_refused(name):
    content = (PYDICOM_FILES / f"{name}.dcm").read_bytes()
    for length in range(132, len(content) - 150, 37):
        with pytest.raises(errors.InputError):
            read(content[:length])


@settings(max_examples=150)
@given(
    st.sampled_from(["MR_small_jpeg_ls_lossless", "SC_rgb_jpeg_dcmtk", "image_dfl", "CT_small"]),
    st.lists(st.tuples(st.integers(132, 3400), st.integers(0, 255)), min_size=1, max_size=6),
)
def test_damage_gives_a_case_or_an_input_error(name, changes):
    content = bytearray((PYDICOM_FILES / f"{name}.dcm").read_bytes())
    for position, byte in changes:
        content[position % len(content)] = byte

    with suppress(errors.InputError):
        assert read(bytes(content))[0].studies


def test_a_codec_that_aborts_does_not_take_intake_with_it():
    whole = (PYDICOM_FILES / "SC_rgb_jpeg_gdcm.dcm").read_bytes()
    precision = whole.index(b"\xff\xc3") + 4

    with pytest.raises(errors.MalformedDocumentError, match="pixels of document 1"):
        read(whole[:precision] + b"\x63" + whole[precision + 1 :])
    assert read(whole)[0].images[0].shape == [1, 100, 100]


@pytest.mark.parametrize(
    "name", ["SC_rgb_jpeg_gdcm", "SC_rgb_jpeg_dcmtk"], ids=["lossless", "baseline"]
)
def test_a_codec_that_outlasts_its_time_is_replaced(monkeypatch, name):
    whole = (PYDICOM_FILES / f"{name}.dcm").read_bytes()

    with monkeypatch.context() as patch:
        patch.setattr("oncopinion.intake.dicom.decoding._DECODING_SECONDS", 0)
        with pytest.raises(errors.MalformedDocumentError):
            read(whole)
    assert read(whole)[0].images[0].shape == [1, 100, 100]


def test_sizes_past_the_limits_are_refused_before_anything_is_decoded():
    deflated = ct_slice(1, (0, 0, 0), PixelData=bytes(257 << 20))
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    for dataset in (ct_slice(1, (0, 0, 0), Rows=60000, Columns=60000), deflated):
        with pytest.raises(errors.TooLargeError):
            read(dataset)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_that_understates_a_size_is_damaged(method):
    archive = zipped({"a": bytes(1 << 20)}, method)

    with pytest.raises(errors.MalformedDocumentError, match="damaged zip"):
        read(archive.replace((1 << 20).to_bytes(4, "little"), (9).to_bytes(4, "little")))


@pytest.mark.parametrize(
    ("keyword", "first", "second"),
    [
        ("PatientID", "A-1", "A-2"),
        ("IssuerOfPatientID", "north", "south"),
        ("PatientName", "Synthetic^One", "Synthetic^Two"),
        ("PatientBirthDate", "19700101", "19700102"),
        ("PatientSex", "F", "M"),
    ],
)
def test_two_patients_are_refused_without_naming_them(keyword, first, second):
    slices = ct_slice(1, (0, 0, 0), **{keyword: first}), ct_slice(2, (0, 0, 1), **{keyword: second})

    with pytest.raises(errors.MultiplePatientsError, match="document 1 and document 2") as raised:
        read(*slices)
    assert second not in str(raised.value)


def test_images_join_a_fhir_patient_only_if_nothing_differs():
    patient = {
        "resourceType": "Patient",
        "id": "p",
        "identifier": [{"system": "urn:mrn", "value": "A-1"}],
        "birthDate": "1970-01-01",
        "gender": "female",
    }
    record = orjson.dumps(patient)

    case, _ = read(record, ultrasound(PatientID="A-1", PatientBirthDate="19700101"))
    assert (case.patient.id, len(case.images), messages(case)) == ("p", 1, "")
    assert "the caller alone" in messages(read(record, ultrasound(PatientID=""))[0])
    for tags in ({"PatientID": "A-2"}, {"PatientSex": "M"}, {"PatientBirthDate": "19710101"}):
        with pytest.raises(errors.MultiplePatientsError):
            read(record, ultrasound(**{"PatientID": "A-1"} | tags))


def test_a_zip_of_reports_is_read_like_its_files():
    report = orjson.dumps(fhir.bundle(*fhir.COLORECTAL))

    assert read(zipped({"case/report.json": report}))[0] == read(report)[0]


def test_names_dates_and_descriptions_reach_neither_the_case_nor_a_log(caplog, recwarn):
    caplog.set_level(logging.DEBUG)
    telling = dict.fromkeys(
        ("PatientName", "StudyDescription", "SeriesDescription", "AccessionNumber", "StudyDate"),
        "Zebulon left breast" * 5,
    )

    case, _ = read(ultrasound(PatientBirthDate="19700101", PatientSex="F", **telling))

    assert case.patient == case_pb2.Patient(id="synthetic", sex=case_pb2.SEX_FEMALE)
    heard = f"{case}{caplog.text}{[str(warning.message) for warning in recwarn]}"
    assert "zebulon" not in heard.lower()
    assert "1970" not in str(case.patient)


def test_a_screen_captures_pixels_are_not_kept():
    capture = ct_slice(1, (0, 0, 0), SOPClassUID=uid.SecondaryCaptureImageStorage)

    assert read(capture)[1] == [None]
