import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncopinion.bundle.steps.measures import measure
from oncopinion.bundle.steps.outlines import as_one_body, candidates, zones_of
from oncopinion.bundle.steps.views import Window


def ellipse(center=(100, 80), axes=(40, 20)):
    return cv2.ellipse(np.zeros((200, 300), np.uint8), center, axes, 0, 0, 360, 1, -1)


@given(st.integers(45, 255), st.integers(45, 155), st.integers(8, 40), st.integers(8, 40))
def test_a_mask_comes_back_from_its_close_view_in_the_same_place(x, y, across, down):
    mask = ellipse((x, y), (across, down))
    window = Window.around(mask, 1.5, 40)

    back = window.back(window.view(mask.astype(np.float32), 168), mask.shape, 0) > 0.5

    assert np.argwhere(back).mean(0) == pytest.approx((y, x), abs=0.2)
    assert back.sum() == pytest.approx(mask.sum(), rel=0.03)


@given(st.integers(0, 2**32 - 1), st.floats(-60, 60))
def test_there_is_always_a_candidate_and_none_overlap(seed, level):
    coarse = np.random.default_rng(seed).normal(level, 4, (5, 6)).astype(np.float32)

    found = candidates(np.maximum(cv2.resize(coarse, (90, 75)), -20), 3)

    assert 1 <= len(found) <= 3
    assert all(mask.any() for mask in found)
    assert np.sum(found, axis=0).max() == 1


def test_the_shape_prior_fills_a_hole_and_cuts_a_thin_bridge():
    ragged = ellipse() | ellipse((200, 80), (8, 8))
    ragged[80, 100:200], ragged[78:83, 98:103] = 1, 0

    assert np.count_nonzero(as_one_body(ragged) != ellipse()) < 12


def test_the_zones_share_out_each_cell_and_the_posterior_one_is_below():
    view = ellipse((84, 56), (42, 28))[:168, :168].astype(np.float32)

    zones = zones_of(view, 12)

    assert zones.sum(0) == pytest.approx(1, abs=1e-5)
    assert [zones[:, row, column].argmax() for row, column in [(4, 6), (10, 6), (0, 6)]] == [
        0,
        2,
        3,
    ]
    assert zones[1, 4, 3] > 0.4


def test_measures_of_shapes_whose_values_are_known():
    names = ["height over width", "height over the scan's width", "irregularity", "concavity"]
    flat, cross = np.zeros((200, 300), np.float32), np.zeros((200, 300), np.uint8)
    cross[40:130, 70:100] = cross[70:100, 40:130] = 1

    assert measure(flat, ellipse(), names) == pytest.approx([41 / 81, 41 / 300, 0, 0], abs=0.035)
    # A cross of five squares has a hull of seven.
    assert measure(flat, cross, ["concavity"]) == pytest.approx(2 / 7, abs=0.01)


def test_a_dark_mass_with_a_shadow_measures_as_one():
    picture = -2 * ellipse().astype(np.float32)
    picture[101:, 60:141] = -1

    found = measure(
        picture, ellipse(), ["echogenicity", "posterior brightness", "margin sharpness"]
    )

    assert found == pytest.approx([-1.7, -1, 1.8], abs=0.2)
