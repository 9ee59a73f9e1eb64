"""What intake makes of a scanner's screen."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from oncopinion.v1 import image_pb2 as pb
from oncopinion_models.lesions.phantoms import phantom
from oncopinion_models.lesions.scanners import with_calipers
from oncopinion_models.lesions.screens import PANEL_LEFT, PANEL_TOP
from tests.dicom import in_color, messages, read, ultrasound, with_tags

SCAN = phantom(0)[0]
FIELD = (PANEL_LEFT, PANEL_TOP, SCAN.shape[1], SCAN.shape[0])


def field_of(image):
    return image.field.left, image.field.top, image.field.width, image.field.height


def mode_of(dataset):
    return read(dataset)[0].images[0].ultrasound_mode


def as_jpeg(dataset):
    content = io.BytesIO()
    Image.fromarray(dataset.pixel_array).convert("RGB").save(content, "JPEG", quality=85)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return with_tags(
        dataset,
        PixelData=encapsulate([content.getvalue()]),
        PhotometricInterpretation="YBR_FULL_422",
        SamplesPerPixel=3,
        PlanarConfiguration=0,
    )


def as_palette(dataset):
    """Stored values run backward, and the palette turns them again."""
    table = (np.arange(255, -1, -1) * 257).astype("<u2").tobytes()
    dataset.set_pixel_data(255 - dataset.pixel_array, "PALETTE COLOR", 8)
    for color in ("Red", "Green", "Blue"):
        dataset.add_new(f"{color}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{color}PaletteColorLookupTableData", "OW", table)
    return dataset


def as_monochrome1(dataset):
    dataset.set_pixel_data(255 - dataset.pixel_array, "MONOCHROME1", 8)
    return dataset


@pytest.mark.parametrize("form", [as_palette, as_monochrome1, as_jpeg, lambda dataset: dataset])
def test_the_region_gives_the_scan_and_its_scale_in_every_form(form):
    dataset = form(ultrasound(SCAN))
    dataset.SequenceOfUltrasoundRegions[0].PhysicalDeltaY = 0.02

    case, (scans,) = read(dataset)

    (image,) = case.images
    assert (image.ultrasound_mode, field_of(image)) == (pb.ULTRASOUND_MODE_B_MODE, FIELD)
    assert (image.spacing.row_mm, image.spacing.column_mm) == pytest.approx((0.2, 0.1))
    assert image.pixel_aspect == pytest.approx(2)
    assert np.abs(scans[0].astype(int) - SCAN).mean() <= (4 if form is as_jpeg else 0)


@pytest.mark.parametrize("form", [as_jpeg, lambda dataset: dataset])
def test_without_a_region_the_text_panel_is_cropped_from_the_pixels(form):
    (image,) = read(form(ultrasound(SCAN, pixel_mm=None)))[0].images

    assert field_of(image) == pytest.approx(FIELD, abs=8)
    assert not image.HasField("spacing")


def test_a_calibration_left_over_from_a_larger_picture_gives_no_scale():
    dataset = ultrasound(SCAN)
    dataset.SequenceOfUltrasoundRegions[0].RegionLocationMaxX1 = 2 * dataset.Columns

    case, _ = read(dataset)

    assert not case.images[0].HasField("spacing")
    assert "another size" in messages(case)


def test_doppler_and_elastography_are_told_from_a_tint_and_colored_calipers():
    def flow(screen):
        cv2.circle(screen, (250, 200), 6, (220, 30, 20), cv2.FILLED)

    def stiffness(screen):
        hues = cv2.resize(
            np.random.default_rng(0).integers(256, size=(5, 5), dtype="u1"), (384, 320)
        )
        scan = screen[PANEL_TOP : PANEL_TOP + 320, PANEL_LEFT : PANEL_LEFT + 384]
        scan[:] = scan // 2 + cv2.applyColorMap(hues, cv2.COLORMAP_JET) // 2

    def sepia(screen):
        screen[:] = screen * np.array([1, 0.8, 0.5])

    def calipers(screen):
        cv2.drawMarker(screen, (250, 200), (255, 255, 0), cv2.MARKER_CROSS, 14, 1)

    modes = [mode_of(in_color(ultrasound(SCAN), how)) for how in (flow, stiffness, sepia, calipers)]

    assert modes == [pb.ULTRASOUND_MODE_COLOR] * 2 + [pb.ULTRASOUND_MODE_B_MODE] * 2


@pytest.mark.parametrize(
    ("tags", "mode"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "BREAST", "0011"]}, pb.ULTRASOUND_MODE_COLOR),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "BREAST", "0009"]}, pb.ULTRASOUND_MODE_TRACE),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "BREAST", "0001"]}, pb.ULTRASOUND_MODE_B_MODE),
        ({"SeriesDescription": "Elastography"}, pb.ULTRASOUND_MODE_COLOR),
        ({"SeriesDescription": "Breast with Doppler"}, pb.ULTRASOUND_MODE_B_MODE),
    ],
)
def test_tags_name_the_mode(tags, mode):
    assert mode_of(ultrasound(SCAN, **tags)) == mode


@pytest.mark.parametrize("gutter", [0, 2, 30])
def test_two_scans_side_by_side_are_a_split_screen(gutter):
    pair = np.hstack([SCAN, np.zeros((len(SCAN), gutter), np.uint8), phantom(1)[0]])

    assert mode_of(ultrasound(pair, pixel_mm=None)) == pb.ULTRASOUND_MODE_SPLIT_SCREEN


def test_a_caliper_down_the_middle_is_no_seam_and_a_blank_screen_no_scan():
    lined = with_calipers(SCAN, (150, 20, 84, 280), np.random.default_rng(0))
    lined[20:300, 192] = 255

    assert mode_of(ultrasound(lined)) == pb.ULTRASOUND_MODE_B_MODE
    assert mode_of(ultrasound(0 * SCAN)) == pb.ULTRASOUND_MODE_NO_SCAN


@pytest.mark.parametrize(
    ("tags", "part", "side"),
    [
        ({}, "", pb.LATERALITY_UNSPECIFIED),
        ({"BodyPartExamined": "Lt Breast"}, "BREAST", pb.LATERALITY_LEFT),
        (
            {"StudyDescription": "US BREAST+AXILLA", "Laterality": "R"},
            "BREAST",
            pb.LATERALITY_RIGHT,
        ),
        (
            {"BodyPartExamined": "BREAST", "SeriesDescription": "rt_axilla"},
            "AXILLA",
            pb.LATERALITY_RIGHT,
        ),
        ({"StudyDescription": "US thyroid"}, "THYROID", pb.LATERALITY_UNSPECIFIED),
        ({"ImageLaterality": "L", "SeriesDescription": "Right"}, "", pb.LATERALITY_UNSPECIFIED),
    ],
)
def test_body_part_and_side(tags, part, side):
    (image,) = read(ultrasound(SCAN, **tags))[0].images

    assert (image.body_part, image.laterality) == (part, side)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_shaded_banner_and_a_frame_grabbers_noise_are_not_taken_for_tissue(noise):
    dataset = ultrasound(pixel_mm=None)
    screen = dataset.pixel_array.astype(float)
    screen[18:48, 40:-20] = np.linspace(30, 90, 30)[:, None]
    screen += 8 + np.random.default_rng(0).normal(0, noise, screen.shape)
    dataset.set_pixel_data(screen.clip(0, 255).astype(np.uint8), "MONOCHROME2", 8)

    field = read(dataset)[0].images[0].field

    assert (field.left, field.top, field.width) == pytest.approx((96, 48, 384), abs=6)


def test_a_smaller_scan_beside_the_first_and_one_below_it_are_split_screens():
    first, second = phantom(0)[0], phantom(1)[0]
    for screen in (
        np.hstack([first, 0 * first[:, :40], second[:, :150]]),
        np.vstack([first, second]),
    ):
        assert (
            read(ultrasound(screen, None))[0].images[0].ultrasound_mode
            == pb.ULTRASOUND_MODE_SPLIT_SCREEN
        )


def test_a_scale_that_no_probe_has_or_that_an_enlarged_picture_kept_is_not_used():
    enlarged = ultrasound()
    enlarged.set_pixel_data(
        cv2.resize(enlarged.pixel_array, None, fx=1.5, fy=1.5), "MONOCHROME2", 8
    )
    for dataset in (
        enlarged,
        ultrasound(pixel_mm=10),
        ultrasound(pixel_mm=None, PixelSpacing=[1, 1]),
    ):
        case, _ = read(dataset)
        assert (case.images[0].HasField("spacing"), "scale" in messages(case)) == (False, True)
