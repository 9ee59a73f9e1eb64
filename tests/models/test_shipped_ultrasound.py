"""The shipped ultrasound model on real images that it never trained on."""

import cv2
import numpy as np
import pytest

from oncopinion.bundle.lesions.loading import load_networks
from oncopinion.bundle.steps.views import working_picture
from oncopinion.v1 import opinion_pb2 as pb
from oncopinion_models.lesions.scoring import answer_directly, headline
from oncopinion_models.projects import load_project
from tests.conftest import SHARED
from tests.dicom import files, read, ultrasound

pytestmark = pytest.mark.shared
SERIES = ("lung1_001_ct", "sts_001_pet", "sts_001_mr_t2")


@pytest.fixture(scope="module")
def project():
    return load_project("breast-ultrasound", SHARED)


@pytest.fixture(scope="module")
def lesions(project):
    return [one for tests in project.split.tests.values() for one in tests if one.has_lesion]


@pytest.fixture(scope="module")
def networks(shipped_ultrasound):
    return {
        int8: load_networks(shipped_ultrasound, "cpu", 1, int8=int8).networks
        for int8 in (True, False)
    }


def test_the_card_states_what_is_measured(client, project, shipped_ultrasound):
    measured = project.validate(client, lambda _: None)

    for name, stated in shipped_ultrasound.card.validation.items():
        for measure, figure in stated.items():
            # Another processor rounds differently, which can tip one image.
            room = 0.01 + 1.01 / figure.patients
            assert measured[name][measure].value == pytest.approx(figure.value, abs=room), measure
    for measure, figure in measured["calipers added"].items():
        if "change in the chance" in measure:
            assert abs(figure.value) < 0.05, measure


def test_int8_scores_as_float32_does(networks, lesions, project, shipped_ultrasound):
    limits, unseen = shipped_ultrasound.card.abstention, lesions + project.split.calibration

    int8, float32 = (
        headline([answer_directly(one, limits, lesion) for lesion in unseen])
        for one in networks.values()
    )

    for measure in ("AUC", "Dice"):
        print(measure, int8[measure], float32[measure])
        assert int8[measure].value == pytest.approx(float32[measure].value, abs=0.005)


def test_removing_the_top_region_moves_the_score_more_than_removing_a_random_one(networks, lesions):
    """Regions are 3 by 3 cells of the close view, and removing one blurs it."""
    served, draw, moves = networks[True], np.random.default_rng(0), []
    for lesion in lesions:
        picture = working_picture(lesion.scan, 1, served.steps.longest_side)
        finding, decision = served.read_frame(picture)[1][0]
        toward = np.sign(decision.heat_map.sum())
        top = cv2.blur(toward * decision.heat_map, (3, 3), borderType=cv2.BORDER_CONSTANT).argmax()
        moves.append([])
        for center in (top, draw.integers(decision.heat_map.size)):
            cells = np.zeros_like(decision.heat_map)
            cells.flat[center] = 1
            region = finding.window.back(cv2.dilate(cells, np.ones((3, 3))), picture.shape, 0)
            blurred = cv2.GaussianBlur(picture, (0, 0), finding.window.width / 12)
            without = served.read_frame(picture + region * (blurred - picture))[1][0]
            moves[-1].append(toward * (decision.malignancy - without.decision.malignancy))

    by_top, by_random = np.transpose(moves)
    print(f"top {by_top.mean():.3f}, random {by_random.mean():.3f}, n={len(moves)}")
    advantage = by_top - by_random
    assert advantage.mean() > 2 * advantage.std() / np.sqrt(len(advantage))


@pytest.mark.parametrize("name", SERIES)
def test_ct_pet_and_mr_get_no_opinion_even_when_tagged_as_breast_ultrasound(client, name):
    series = SHARED / "imaging" / "dicom_series" / f"{name}.zip"
    (honest,) = client.ask(series).assessments
    assert honest.abstention.reason == pb.ABSTENTION_REASON_UNSUPPORTED_MODALITY

    (volume,) = read(series.read_bytes())[1]
    for pixels in volume[:: len(volume) // 12]:
        low, high = np.quantile(pixels, (0.01, 0.995))
        scan = np.interp(pixels, (low, high), (0, 255)).astype(np.uint8)
        disguised = ultrasound(cv2.resize(scan, (512, 512)), BodyPartExamined="BREAST")
        assert client.ask(*files(disguised)).assessments[0].HasField("abstention")


def test_no_sample_file_gets_a_breast_opinion(client):
    samples = sorted((SHARED / "interop" / "dicom").glob("*/*.dcm"))

    opinions = client.ask_each(samples, model="breast-ultrasound")

    assert {opinion.assessments[0].HasField("abstention") for opinion in opinions} == {True}
