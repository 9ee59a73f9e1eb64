import torch
from hypothesis import given
from hypothesis import strategies as st

from oncopinion_models.genomic.sparse import FanOut, SparseLayer

SOURCES, TARGETS = 9, 6
edge_lists = st.lists(
    st.tuples(st.integers(0, SOURCES - 1), st.integers(0, TARGETS - 1)), min_size=1, unique=True
)


@given(edge_lists, st.integers(1, 3), st.integers(1, 3))
def test_the_layer_and_its_gradient_equal_a_sum_over_edges(edges, in_units, out_units):
    torch.manual_seed(0)
    layer = SparseLayer(edges, TARGETS, torch.randn(2, len(edges), out_units, in_units))
    nodes = torch.randn(2, SOURCES, in_units, 5)
    expected = torch.zeros(2, TARGETS, out_units, 5)
    for edge, (source, target) in enumerate(edges):
        expected[:, target] += layer.weight[:, edge] @ nodes[:, source]

    found = layer(nodes)

    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), layer.weight) for y in (found, expected)),
        rtol=1e-4,
        atol=1e-4,
    )


@given(st.lists(st.integers(0, TARGETS - 1), min_size=1, max_size=30))
def test_fan_out_is_the_layers_gradient(targets):
    torch.manual_seed(0)
    layer = SparseLayer(list(enumerate(targets)), TARGETS, torch.randn(2, len(targets), 3, 1))
    inputs = torch.randn(1, len(targets), 1, 4, requires_grad=True)
    upstream = torch.randn(2, TARGETS, 3, 4)

    (gradient,) = torch.autograd.grad((layer(inputs) * upstream).sum() / 2, inputs)

    torch.testing.assert_close(FanOut(layer)(upstream), gradient[0, :, 0])


def test_memory_follows_the_edges_where_a_dense_matrix_could_not_be_held():
    nodes = 200_000  # Dense, this would be 160 GB.
    edges = [(node, nodes - 1 - node) for node in range(nodes)]
    layer = SparseLayer(edges, nodes, torch.full((1, nodes, 1, 1), 2.0))
    values = torch.arange(nodes, dtype=torch.float32)

    assert torch.equal(layer(values[None, :, None, None]).flatten(), 2 * values.flip(0))
