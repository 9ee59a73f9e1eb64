"""Images through the shipped graphs, against the same networks and steps in torch."""

from functools import partial

import cv2
import numpy as np
import onnx
import torch
from captum.attr import LayerGradientXActivation

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.lesions.card import READER
from oncopinion.bundle.lesions.loading import load_networks
from oncopinion.bundle.lesions.reading import Networks
from oncopinion.bundle.steps.views import working_picture
from oncopinion_models.lesions.decider import Decider
from oncopinion_models.lesions.phantoms import phantom
from oncopinion_models.lesions.reader import Reader
from oncopinion_models.lesions.recipe import LesionRecipe
from oncopinion_models.recipe import checked, overridden, read_recipe
from tests.benchmarks.timing import in_turn, ratio_row
from tests.conftest import SHIPPED_ULTRASOUND

TARGET = 3
_IMAGES, _ROUNDS = 10, 5


def torch_reader(recipe):
    """With the shipped graph's weights. Its matrices come in the order of the linear layers."""
    graph = onnx.load(SHIPPED_ULTRASOUND / READER).graph
    stored = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
    reader = Reader(recipe).eval()
    reader.load_state_dict(stored | {"summary_token": stored["expand"]}, strict=False)
    layers = [layer for layer in reader.modules() if isinstance(layer, torch.nn.Linear)]
    matrices = [node.input for node in graph.node if node.op_type == "DequantizeLinear"]
    for layer, (levels, scales) in zip(layers, matrices, strict=True):
        layer.weight.data = (stored[levels] * stored[scales]).T.contiguous()
    return reader


def captum_heat_map(reader, decider, picture, finding, side):
    """Gradient times activation, where the close view's cells give their evidence."""
    given = {name: torch.from_numpy(tensor[None]) for name, tensor in finding.tensors.items()}

    def malignancy(view):
        evidence = torch.stack([given["evidence"][:, 0], reader(view)[2]], 1)
        return decider(**given | {"evidence": evidence})[1]

    view = torch.from_numpy(finding.window.view(picture, side)[None]).requires_grad_()
    maps = LayerGradientXActivation(malignancy, list(reader.evidence)).attribute(view)
    return sum(maps).sum((0, 1)).detach().numpy()


def compare_images_with_captum():
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    bundle, values = Bundle.read(SHIPPED_ULTRASOUND), read_recipe("breast-ultrasound")
    recipe = checked(LesionRecipe, overridden(values, {"network": {"transfer": ""}}))
    steps, reader, decider = recipe.steps, torch_reader(recipe), Decider(recipe)
    decider.zone_gains += 1
    in_torch = Networks(steps, reader.read, decider.decide)
    int8, float32 = (load_networks(bundle, "cpu", 1, int8=it).networks for it in (True, False))
    scans = [phantom(seed, 512, lobed=seed % 2)[0] for seed in range(_IMAGES)]

    def read(networks, scan):
        picture = working_picture(scan, 1, steps.longest_side)
        return picture, networks.read_frame(picture)[1]

    def with_captum(scan):
        picture, found = read(in_torch, scan)
        return [captum_heat_map(reader, decider, picture, f, steps.view_side) for f, _ in found]

    ours, theirs = (read(networks, scans[0])[1][0] for networks in (float32, in_torch))
    evidence = ours.finding.tensors["evidence"], theirs.finding.tensors["evidence"]
    np.testing.assert_allclose(*evidence, atol=0.01)
    np.testing.assert_allclose(with_captum(scans[0])[0], theirs.decision.heat_map, atol=1e-4)
    ways = [partial(read, int8), partial(read, float32), with_captum, partial(read, in_torch)]
    times = in_turn(*(lambda way=way: [*map(way, scans)] for way in ways), rounds=_ROUNDS)
    in_int8, in_float, captum, forward = (seconds / _IMAGES for seconds in times)
    return [
        ratio_row("an image in int8; torch with Captum", in_int8, captum, TARGET),
        ratio_row("an image in float32; torch with Captum", in_float, captum),
        ratio_row("an image in int8; torch with no explanation", in_int8, forward),
    ]
