"""The shipped ultrasound model on simulated scans, through a running service."""

import cv2
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from oncopinion.platform import errors
from oncopinion.v1 import image_pb2
from oncopinion.v1 import opinion_pb2 as pb
from oncopinion_models.lesions.phantoms import phantom
from tests.conftest import EXAMPLE
from tests.dicom import (
    PYDICOM_FILES,
    ct_slice,
    dice,
    files,
    in_color,
    on_screen,
    outlined,
    ultrasound,
    zipped,
)

OVAL, OVAL_MASK = phantom(0)
LOBED, LOBED_MASK = phantom(1, lobed=True)


@pytest.fixture
def assess(client):
    def assess(*datasets, **options):
        (assessment,) = client.ask(*files(*datasets), **options).assessments
        return assessment

    return assess


def chances(answer):
    return {entry.label: entry.probability for entry in answer.classes}


def doppler(**tags):
    def paint(screen):
        screen[150:190, 200:260] = (220, 30, 30)

    return in_color(ultrasound(LOBED, **tags), paint)


def test_a_mass_is_outlined_measured_and_described(assess):
    dataset = ultrasound(OVAL, pixel_mm=0.1)

    assessment = assess(dataset)

    (region,) = assessment.explanation.regions
    assert dice(outlined(region.view, dataset), on_screen(OVAL_MASK)) > 0.85
    # The phantom's ellipse is 0.32 by 0.17 of 384 pixels.
    assert (region.size.width_mm, region.size.height_mm) == pytest.approx((12.3, 6.5), abs=1)
    described = {term.name: term.value for term in region.descriptors}
    assert described.keys() == {
        "shape",
        "margin",
        "echo pattern",
        "posterior features",
        "orientation",
    }
    assert (described["orientation"], described["margin"]) == ("parallel", "circumscribed")
    assert sum(chances(assessment.prediction).values()) == pytest.approx(1)
    assert "35% of patients have a cancer" in assessment.prediction.basis.summary
    assert "forgo a biopsy" in assessment.prediction.basis.summary
    assert "research use only" in assessment.notice


def test_a_tall_lobed_mass_with_a_shadow_is_more_suspicious_than_an_oval_one(assess):
    oval, lobed = (chances(assess(ultrasound(scan)).prediction) for scan in (OVAL, LOBED))

    assert lobed["malignant"] > oval["malignant"] + 0.3


@pytest.mark.parametrize(("label", "sign"), [("", 1), ("Benign", -1)])
def test_the_contributions_add_up_to_the_answer(assess, label, sign):
    (region,) = assess(ultrasound(LOBED), label=label).explanation.regions

    zones = {zone.name: zone.contribution for zone in region.zones}
    parts = sum(zones.values()) + sum(feature.contribution for feature in region.features)
    malignant = region.view.malignant_probability / region.view.lesion_probability
    log_odds = np.log(malignant / (1 - malignant))
    assert region.baseline + parts == pytest.approx(sign * log_odds, abs=1e-3)
    del zones["whole image"]
    assert zones.keys() == {"interior", "margin", "posterior", "surroundings"}
    assert sum(region.heat_map.values) == pytest.approx(sum(zones.values()), abs=1e-4)


def test_without_a_scale_there_is_no_size_and_the_answer_is_much_the_same(assess):
    scaled, bare = (assess(ultrasound(LOBED, pixel_mm=mm)) for mm in (0.1, None))

    assert not bare.explanation.regions[0].HasField("size")
    assert chances(bare.prediction) == pytest.approx(chances(scaled.prediction), abs=0.08)


def test_oblong_pixels_change_neither_the_size_nor_the_answer(assess):
    stretched = ultrasound(cv2.resize(OVAL, None, fx=1, fy=2))
    stretched.SequenceOfUltrasoundRegions[0].PhysicalDeltaY /= 2

    square, oblong = assess(ultrasound(OVAL)), assess(stretched)

    sizes = [one.explanation.regions[0].size for one in (square, oblong)]
    assert sizes[1].height_mm == pytest.approx(sizes[0].height_mm, abs=0.4)
    assert chances(oblong.prediction) == pytest.approx(chances(square.prediction), abs=0.05)


def test_each_side_has_its_own_answer_and_the_case_has_the_worse(assess):
    left, right = ultrasound(OVAL, ImageLaterality="L"), ultrasound(LOBED, ImageLaterality="R")

    both = assess(left, right)

    alone = [chances(assess(one).prediction) for one in (left, right)]
    assert [chances(side) for side in both.prediction.sides] == alone
    assert chances(both.prediction)["malignant"] == alone[1]["malignant"]
    assert [region.laterality for region in both.explanation.regions] == [
        image_pb2.LATERALITY_RIGHT,
        image_pb2.LATERALITY_LEFT,
    ]


def test_a_loop_and_a_still_of_one_mass_are_one_lesion_in_any_order(assess):
    loop = np.stack([phantom(0, center=(0.36 + 0.005 * n, 0.38))[0] for n in range(10)])
    study = ultrasound(loop), ultrasound(phantom(3, center=(0.6, 0.38))[0])

    assessment = assess(*study)

    (region,) = assessment.explanation.regions
    assert {view.image_index for view in (region.view, *region.other_views)} == {0, 1}
    assert assessment.prediction.sides[0].frames_read == 11
    assert assess(*reversed(study)) == assess(zipped(dict(zip("ab", study, strict=True))))
    assert assess(*reversed(study)) == assessment


def test_masses_at_different_depths_are_two_lesions(assess):
    shallow, deep = (ultrasound(phantom(0, center=(0.4, depth))[0]) for depth in (0.25, 0.52))

    assert len(assess(shallow, deep).explanation.regions) == 2


def test_a_sides_latest_study_is_read_and_an_older_one_never_stands_in(assess):
    older = ultrasound(LOBED, StudyInstanceUID="2.25.7", StudyDate="20200101", ImageLaterality="L")
    left, right = (ultrasound(OVAL, StudyDate="20240101", ImageLaterality=side) for side in "LR")

    assert assess(older, left).prediction == assess(left).prediction
    assert assess(older, doppler(StudyDate="20240101", ImageLaterality="L")).HasField("abstention")
    assert len(assess(older, right).prediction.sides) == 2
    older.StudyDate = "20231220"
    assert assess(older, left).prediction.classes[0].label == "malignant"


def as_video(dataset):
    dataset.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    dataset.PixelData = encapsulate([bytes(8)])
    return dataset


@pytest.mark.parametrize(
    "unread",
    [
        doppler(),
        as_video(ultrasound(LOBED)),
        ultrasound(
            LOBED, StudyInstanceUID="2.25.7", StudyDescription="biopsy of mass and lymph node"
        ),
        ultrasound(LOBED, SeriesDescription="lymph node"),
        ultrasound(LOBED, SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OT"),
        ultrasound(LOBED, StudyInstanceUID="2.25.7", StudyDate="20200101"),
    ],
)
def test_an_image_that_was_set_aside_keeps_cancer_plausible(assess, unread):
    assessment = assess(ultrasound(OVAL, StudyDate="20240101"), unread)

    prediction = assessment.prediction
    assert len(assessment.unused_images) == 1
    assert "1 image(s) were set aside" in prediction.basis.summary
    assert ("malignant" in prediction.plausible_labels, prediction.confident) == (True, False)


def test_frames_that_were_skipped_or_unfamiliar_are_owned_up_to(assess):
    long, noisy = (
        assess(ultrasound(np.stack(loop))).prediction for loop in ([OVAL] * 40, [OVAL, OVAL, NOISE])
    )

    assert ("32 of 40" in long.basis.summary, long.confident) == (True, False)
    assert "1 image(s) were set aside" in noisy.basis.summary


def test_masses_at_one_depth_but_at_different_hours_are_two_lesions(assess):
    scans = [
        ultrasound(phantom(hour)[0], SeriesDescription=f"LEFT BREAST {hour}:00") for hour in (2, 9)
    ]

    assert len(assess(*scans).explanation.regions) == 2


def disguised(name):
    """Another modality's pixels under a breast ultrasound's tags."""
    pixels = cv2.resize(dcmread(PYDICOM_FILES / name).pixel_array.astype(np.float32), (384, 320))
    scan = cv2.normalize(pixels, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return ultrasound(scan, BodyPartExamined="BREAST")


NOISE = np.random.default_rng(0).integers(60, 140, (320, 384), np.uint8)


@pytest.mark.parametrize(
    ("dataset", "reason"),
    [
        (ct_slice(1, (0, 0, 0), BodyPartExamined="BREAST"), "UNSUPPORTED_MODALITY"),
        (ultrasound(BodyPartExamined="THYROID"), "UNSUPPORTED_BODY_PART"),
        (ultrasound(SeriesDescription="US ABDOMEN"), "UNSUPPORTED_BODY_PART"),
        (
            ultrasound(BodyPartExamined="BREAST", StudyDescription="THYROID"),
            "UNSUPPORTED_BODY_PART",
        ),
        (doppler(), "UNSUPPORTED_IMAGE"),
        (ultrasound(np.hstack([OVAL, LOBED[::-1]])), "UNSUPPORTED_IMAGE"),
        (ultrasound(phantom(0, 120)[0]), "UNSUPPORTED_IMAGE"),
        (disguised("CT_small.dcm"), "UNFAMILIAR_IMAGE"),
        (disguised("MR_small.dcm"), "UNFAMILIAR_IMAGE"),
        (ultrasound(NOISE), "UNFAMILIAR_IMAGE"),
    ],
)
def test_it_abstains_on_what_it_was_not_made_for(assess, dataset, reason):
    assessment = assess(dataset)

    assert pb.AbstentionReason.Name(assessment.abstention.reason) == f"ABSTENTION_REASON_{reason}"
    assert not assessment.explanation.regions


@pytest.mark.parametrize("name", ["palette", "rgb_color", "ybr_color", "jpeg2k"])
def test_pydicoms_ultrasound_of_other_organs_gets_no_opinion(assess, name):
    assert assess((PYDICOM_FILES / f"examples_{name}.dcm").read_bytes()).HasField("abstention")


def test_each_model_reads_its_own_kind_of_document(client):
    scan = files(ultrasound(PatientID=""))

    def answers(*sources, **options):
        found = client.ask(*sources, **options).assessments
        return {one.model.name: one.HasField("prediction") for one in found}

    assert answers(EXAMPLE) == {"tumor-origin": True}
    assert answers(*scan) == {"breast-ultrasound": True}
    assert answers(EXAMPLE, *scan) == {"breast-ultrasound": True, "tumor-origin": True}
    assert answers(EXAMPLE, model="breast-ultrasound") == {"breast-ultrasound": False}
    assert answers(*scan, model="tumor-origin") == {"tumor-origin": False}


def test_a_study_too_long_to_read_is_refused(assess):
    stills = [ultrasound(OVAL[:160, :160], SOPInstanceUID=f"2.25.{n}") for n in range(513)]

    with pytest.raises(errors.TooLargeError, match="512 frames"):
        assess(*stills)
