"""Real DICOM from many makers, against values recorded with other decoders."""

import json

import numpy as np
import pytest
from pydicom import dcmread
from pydicom.pixels import pixel_array

from oncopinion.intake.dicom.decoding import decode
from oncopinion.intake.dicom.objects import read_object
from oncopinion.intake.formats import identify
from tests.conftest import SHARED
from tests.dicom import messages, read

pytestmark = pytest.mark.shared
FOLDER = SHARED / "interop" / "dicom"


def contents(pattern):
    return [path.read_bytes() for path in sorted(FOLDER.glob(pattern))]


def test_every_sample_decodes_to_its_values_or_is_set_aside_as_what_it_is():
    expected = json.loads((FOLDER / "expected.json").read_text())["files"]
    assert set(expected) == {str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*.dcm")}
    for name, facts in expected.items():
        case, _ = read(*contents(name))
        if "Whole Slide" in facts["sop_class"]:
            assert (len(case.images), "whole-slide" in messages(case)) == (0, True)
        elif "Image Storage" not in facts["sop_class"]:
            assert (len(case.images), messages(case)) == (0, f"not an image: {facts['sop_class']}")
        else:
            stored = decode(read_object(*identify(contents(name))))
            found = [
                list(stored.squeeze().shape),
                stored.min(),
                stored.max(),
                stored.sum(dtype=int),
            ]
            assert found == [facts[key] for key in ("shape", "min", "max", "sum")], name
            assert case.images[0].shape == list(stored.shape[:3])


def test_an_enhanced_object_is_the_volume_of_its_source_slices():
    (enhanced, (together,)), (classic, (apart,)) = (
        read(*contents(f"multiframe/legacy-{form}*.dcm")) for form in ("converted", "source")
    )

    assert np.array_equal(together, apart)
    assert enhanced.images[0].placement.slice_mm == pytest.approx(2.5)
    assert enhanced.images[0].spacing == classic.images[0].spacing


def test_an_enhanced_objects_rescale_is_in_its_functional_groups():
    path = FOLDER / "multiframe" / "enhanced-ct.dcm"

    _, (volume,) = read(path.read_bytes())

    assert volume.sum(dtype=int) == (pixel_array(dcmread(path)).astype(int) - 1024).sum()


def test_tilted_and_uneven_slices_are_said_to_be():
    case, _ = read(*contents("gantry-tilt/*.dcm"))

    assert case.images[0].placement.tilt_degrees == pytest.approx(18.5, abs=0.05)
    assert "unevenly spaced" in messages(case)


@pytest.mark.parametrize(
    ("name", "modality", "shape"),
    [
        ("lung1_001_ct", "CT", [134, 512, 512]),
        ("sts_001_pet", "PT", [267, 128, 128]),
        ("sts_001_mr_t2", "MR", [40, 384, 384]),
    ],
)
def test_whole_series(name, modality, shape):
    case, _ = read((SHARED / "imaging" / "dicom_series" / f"{name}.zip").read_bytes())

    (image,) = case.images
    assert (image.modality, image.shape, image.placement.incomplete) == (modality, shape, False)
    assert "RT Structure Set" in messages(case)
