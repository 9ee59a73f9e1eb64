"""`oncopinion train` and `ablate` on phantoms, with a network small enough to train in seconds."""

import csv
import json
import zipfile

import cv2
import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.lesions.loading import load_networks
from oncopinion.bundle.steps.looking import look_at
from oncopinion.bundle.steps.views import working_picture
from oncopinion.platform.errors import InputError
from oncopinion_models.lesions import losses
from oncopinion_models.lesions.batches import batches
from oncopinion_models.lesions.cohort import read_cohort
from oncopinion_models.lesions.phantoms import phantom
from oncopinion_models.lesions.reader import Reader
from oncopinion_models.lesions.recipe import LesionRecipe
from oncopinion_models.lesions.training import LesionProject
from oncopinion_models.recipe import checked, overridden, read_recipe
from tests.conftest import run_cli

RECIPE = """
extends = "breast-ultrasound"
[data]
cohorts = [{ folder = "first", calibration = 0.3, test = 0.2 }]
unseen_site = "second"
[steps]
longest_side = 160
view_side = 84
window_margin = 20
[network]
transfer = ""
width = 64
blocks = 3
frozen_blocks = 0
[training]
steps = 150
learning_rate = 1e-3
head_learning_rate = 3e-3
bfloat16 = false
[ablations.base]
[ablations."no measures"]
decision = { fusion = "none" }
"""


def write_cohort(folder, seeds):
    folder.mkdir()
    rows = [("id", "patient_id", "label", "shape")]
    with zipfile.ZipFile(folder / "images.zip", "w") as archive:
        for seed in seeds:
            label = ("benign", "malignant", "normal")[seed // 2 % 3]
            center = np.random.default_rng(seed).uniform(0.3, 0.6, 2) + 3 * (label == "normal")
            scan, mask = phantom(seed, 160, lobed=label == "malignant", center=center)
            for kind, picture in (("images", scan), ("masks", mask * 255)):
                archive.writestr(f"{kind}/{seed}.png", cv2.imencode(".png", picture)[1].tobytes())
            shape = {"benign": "oval", "malignant": "irregular"}.get(label, "")
            rows.append((seed, seed // 2, label, shape))
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    write_cohort(folder / "first", range(120))
    write_cohort(folder / "second", range(120, 168))
    (folder / "recipe.toml").write_text(RECIPE)
    return folder


def project(data, **changes):
    values = overridden(read_recipe(str(data / "recipe.toml")), changes)
    return LesionProject(checked(LesionRecipe, values), data, data / "cache")


def run(data, command, *options):
    recipe, cache = data / "recipe.toml", data / "cache"
    done = run_cli(data / "home", command, recipe, "--data", data, "--cache", cache, *options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def trained(data):
    run(data, "train", "--out", data / "bundle")
    return Bundle.read(data / "bundle")


def test_a_trained_bundle_is_served_and_has_learned(trained, data):
    figures, usual = trained.card.validation["unseen site"], trained.card.reference.signals

    assert sum(usual["abstention"].patients.values()) == len(project(data).split.calibration)
    assert usual["strangeness"].edges[0] > 0
    assert figures["AUC"].value > 0.9
    assert figures["Dice"].value > 0.6
    assert not any(b"site-packages" in content for content in trained.files.values())


@pytest.mark.usefixtures("trained")
def test_an_ablation_of_the_decision_reuses_the_network(data):
    done = run(data, "ablate", "--json")

    rows = json.loads(done.stdout)
    assert rows.keys() == {"base", "no measures"}
    assert rows["base"]["Dice"]["value"] > 0.6
    assert done.stderr.count("using the reader") == 2


@pytest.mark.usefixtures("trained")
def test_the_heat_map_and_the_measures_terms_are_captums_integrated_gradients(data):
    built = project(data)
    reader = built.reader(None, lambda _: None)
    decider, card = built.decider_and_card(reader)
    networks = load_networks(Bundle.read(data / "bundle"), "cpu", 1, int8=False).networks
    picture = working_picture(phantom(500, 160, lobed=True)[0], 1, card.steps.longest_side)
    finding = networks.read_frame(picture)[1][0].finding
    given = {name: torch.from_numpy(tensor[None]) for name, tensor in finding.tensors.items()}
    usual = decider.usual_evidence[None, :, None, :, None, None].expand_as(given["evidence"])

    by_cell, by_measure = IntegratedGradients(
        lambda evidence, measured, zones, presence: decider(evidence, zones, measured, presence)[1]
    ).attribute(
        (given["evidence"], decider.bounded(given["measured"])),
        (usual, decider.usual_measures[None]),
        additional_forward_args=(given["zones"], given["presence"]),
    )

    decision = decider.decide({name: tensor.numpy() for name, tensor in given.items()})
    assert np.abs(decision.heat_map).max() > 1e-3
    assert by_cell[0, 1].sum((0, 1)).numpy() == pytest.approx(decision.heat_map[0], abs=1e-5)
    assert by_measure.numpy() == pytest.approx(decision.feature_contributions, abs=1e-5)


SHIPPED_ABLATIONS = {
    name: changes
    for name, changes in read_recipe("breast-ultrasound-busi")["ablations"].items()
    if changes.keys() & {"training", "network", "steps"}
    and name not in ("base", "no transfer", "no shape prior afterward")
}


def test_every_block_that_a_recipe_switches_changes_what_is_computed(data):
    def fingerprint(changes):
        built = project(data, **changes)
        torch.manual_seed(0)
        reader, batch = Reader(built.recipe), next(batches(built.split.training, built.recipe))
        loss = losses.total_loss(reader.eval()(batch.views, batch.measured), batch, built.recipe)
        picture = working_picture(phantom(0, 160)[0], 1, 160)
        finding = look_at(picture, built.recipe.steps, reader.read).findings[0]
        sizes = sum(parameter.numel() for parameter in reader.parameters())
        return (
            loss.item(),
            sizes,
            tuple(finding.tensors["presence"]),
            len(finding.tensors["measured"]),
        )

    base = read_recipe("breast-ultrasound-busi")["ablations"]["base"]
    found = {name: fingerprint(overridden(base, row)) for name, row in SHIPPED_ABLATIONS.items()}

    assert len(found) >= 10
    assert [name for name, value in found.items() if value == fingerprint(base)] == []


def test_the_boundary_loss_grows_with_distance_and_the_shape_prior_with_raggedness():
    truth = torch.zeros(1, 20, 20)
    truth[:, 5:10, 5:10] = 1
    distances = torch.arange(20.0).expand(1, 20, 20) - 9.5
    near, far = truth.clone(), truth.clone()
    near[:, 5:10, 10] = far[:, 5:10, 18] = 1

    costs = [losses.boundary_loss(one, truth, distances).item() for one in (truth, near, far)]

    assert costs == pytest.approx([0, 5 * 0.5 / 400, 5 * 8.5 / 400])
    lengths = [losses.shape_loss(one, truth).item() for one in (truth, near, far)]
    assert lengths == pytest.approx(np.log([21 / 21, 23 / 21, 33 / 21]))


def test_a_patients_images_stay_together(data):
    split = project(data).split

    parts = split.training, split.calibration, split.tests["first"]
    patients = [{int(example.name.split("/")[1]) // 2 for example in part} for part in parts]
    assert all(patients)
    assert sum(map(len, patients)) == 60


def test_a_label_that_contradicts_its_mask_is_refused(tmp_path):
    write_cohort(tmp_path / "cohort", range(6))
    labels = tmp_path / "cohort" / "labels.csv"
    labels.write_text(labels.read_text().replace("benign", "normal"))

    with pytest.raises(InputError, match="mask of 0"):
        read_cohort(tmp_path / "cohort", {})
