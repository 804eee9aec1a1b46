import doctest
import inspect
from itertools import combinations, product

import numpy as np
import pytest

from visionstruct import StructuredSVM
from visionstruct.errors import ProblemError
from visionstruct.inference import grid_edges
from visionstruct.problems import Chain


@pytest.fixture
def torch(require):
    module = require("torch")
    module.manual_seed(0)
    return module


@pytest.fixture
def nn(torch, require):
    return require("visionstruct.nn")


def enumerated(score, truth, states, class_weight):
    """The hinge, and the best labelling."""
    listed = np.array(list(product(range(states), repeat=len(truth))), int)
    wrong = (listed != truth) & (truth >= 0)
    scores = np.array([score(y) for y in listed])
    hinge = (scores + wrong @ class_weight[truth]).max() - scores[~wrong.any(axis=1)].max()
    return hinge, listed[scores.argmax()].tolist()


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("parallel", [False, True])
def test_chains_agree_with_enumeration(torch, nn, partial, parallel, monkeypatch):
    monkeypatch.setattr(nn.hinge, "PARALLEL_SCORES", 0 if parallel else 10**9)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    unary, transitions = torch.randn(5, 5, 3).double(), torch.randn(3, 3).double()
    labels, lengths = torch.randint(-partial, 3, (5, 5)), [5, 1, 3, 0, 4]
    unary[1, 1:], labels[1, 1:], weights = np.nan, -100, np.array([1, 2, 0.5])
    hinges, paths = [], []
    for own, truth, n in zip(unary.numpy(), labels.numpy(), lengths, strict=True):

        def score(y, own=own):
            return own[np.arange(len(y)), y].sum() + transitions.numpy()[y[:-1], y[1:]].sum()

        hinge, best = enumerated(score, truth[:n], 3, weights)
        hinges.append(hinge)
        paths.append(best + [-1] * (5 - n))
    found = nn.chain_hinge(unary, transitions, labels, torch.tensor(lengths), weights)
    assert found.item() == pytest.approx(np.mean(hinges))
    assert nn.chain_decode(unary, transitions, lengths).tolist() == paths


@pytest.mark.parametrize(("states", "partial"), [*product([2, 3], [False, True])])
def test_grids_and_graphs_agree_with_enumeration(torch, nn, states, partial, monkeypatch):
    if states == 2 and partial:
        monkeypatch.setattr(nn.hinge, "PARALLEL_SCORES", 0)
        monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    unary = torch.randn(3, states, 2, 3).double()
    right, down = torch.rand(3, 2, 2).double(), torch.rand(3, 1, 3).double()
    labels, weights = torch.randint(-partial, states, (3, 2, 3)), np.array([1, 2, 0.5])[:states]
    hinges, best = [], []
    for n in range(3):

        def score(y, n=n):
            y = torch.tensor(y).reshape(2, 3)
            cuts = right[n][y[:, 1:] != y[:, :-1]].sum() + down[n][y[1:] != y[:-1]].sum()
            return (unary[n].gather(0, y[None]).sum() - cuts).item()

        hinge, labelling = enumerated(score, labels[n].numpy().ravel(), states, weights)
        hinges.append(hinge)
        best.append(labelling)
    found = nn.grid_hinge(unary, right, down, labels, weights)
    assert found.item() == pytest.approx(np.mean(hinges))
    assert nn.grid_decode(unary, right, down).flatten(1).tolist() == best
    edges, costs = grid_edges((2, 3)), torch.cat([right.flatten(1), down.flatten(1)], 1)
    graph = unary.flatten(2).mT, np.stack([edges, edges[:, ::-1], edges]), costs
    assert nn.graph_hinge(*graph, labels.flatten(1), weights).item() == pytest.approx(found.item())
    assert nn.graph_decode(*graph).tolist() == best


def test_boxes_agree_with_enumeration(torch, nn):
    scores, stakes = torch.randn(4, 4, 5).double() / 4, [1, 3, 0, 1]
    truths = [(1, 1, 3, 4), (0, 0, 5, 1), (2, 0, 4, 2), (-1,) * 4]
    spans = product(combinations(range(6), 2), combinations(range(5), 2))
    masks = {(a, b, c, d): np.zeros((4, 5), bool) for (a, c), (b, d) in spans}
    for (x0, y0, x1, y1), mask in masks.items():
        mask[y0:y1, x0:x1] = True
    total = sum(
        max(own[m].sum() + stake * (m ^ true).sum() / (m | true).sum() for m in masks.values())
        - own[true].sum()
        for own, true, stake in zip(
            scores.numpy(), map(masks.get, truths[:3]), stakes, strict=False
        )
    )
    assert nn.box_hinge(scores, torch.tensor(truths), stakes).item() == pytest.approx(total / 4)
    best = [max(masks, key=lambda box, own=own: own[masks[box]].sum()) for own in scores.numpy()]
    assert list(map(tuple, nn.box_decode(scores).tolist())) == best


def cases(torch, nn):
    labels = torch.randint(-1, 3, (2, 3, 4))
    return [
        (nn.chain_hinge, [torch.randn(2, 4, 3), torch.randn(3, 3)], labels[:, 0]),
        (
            nn.grid_hinge,
            [torch.randn(2, 3, 3, 4), torch.rand(2, 3, 3) + 0.1, torch.rand(2, 2, 4) + 0.1],
            labels,
        ),
        (nn.box_hinge, [torch.randn(2, 3, 4)], torch.tensor([[0, 0, 2, 2], [1, 1, 4, 3]])),
    ]


def test_gradients_are_the_numerical_ones(torch, nn):
    for hinge, scores, labels in cases(torch, nn):
        inputs = [own.double().requires_grad_() for own in scores]
        assert torch.autograd.gradcheck(lambda *a, h=hinge, y=labels: h(*a, y), inputs)


@pytest.mark.parametrize("kind", ["float16", "bfloat16", "float32"])
def test_sixteen_bits_are_summed_in_float32(torch, nn, kind):
    for hinge, scores, labels in cases(torch, nn):
        inputs = [own.to(getattr(torch, kind)).requires_grad_() for own in scores]
        found = hinge(*inputs, labels)
        found.backward()
        assert (found.dtype, inputs[0].grad.dtype) == (torch.float32, getattr(torch, kind))
        exact = hinge(*(own.double() for own in inputs), labels)
        assert found.item() == pytest.approx(exact.item(), rel=0.01)


def test_a_linear_layer_approaches_the_solvers_optimum(torch, nn):
    X, C = torch.randn(24, 5, 3).double(), 1.0
    Y = (X[..., 0] + 0.5 * X[..., 1].roll(1, 1) > 0).long()
    optimum = StructuredSVM(Chain(2), C, tol=1e-5).fit(X.numpy(), Y.numpy()).primal_
    layer, transitions = torch.nn.Linear(3, 2).double(), torch.zeros(2, 2).double()
    weights = [*layer.parameters(), transitions.requires_grad_()]
    optimiser = torch.optim.SGD(weights, 1)
    for step in range(600):
        optimiser.param_groups[0]["lr"] = 1 / (step + 1)
        optimiser.zero_grad()
        objective = sum((w**2).sum() for w in weights) / 2
        objective = objective + C * nn.chain_hinge(layer(X), transitions, Y)
        objective.backward()
        optimiser.step()
    assert optimum * (1 - 1e-4) <= objective.item() <= optimum * 1.005


def test_bad_input_is_named(torch, nn):
    unary, labels = torch.zeros(1, 3, 2), torch.zeros(1, 3, dtype=torch.long)
    grid = torch.zeros(1, 2, 2, 2), torch.ones(1, 2, 1), torch.ones(1, 1, 2)
    for call, message in [
        (lambda: nn.chain_hinge(unary, torch.eye(3), labels), "transitions must have the shape"),
        (lambda: nn.chain_hinge(unary, torch.eye(2), labels + 2), "from 0 to 1, or -1"),
        (lambda: nn.chain_hinge(unary, torch.eye(2), labels + 0.5), "must hold integers"),
        (lambda: nn.chain_hinge(unary / 0, torch.eye(2), labels), "unary holds NaN"),
        (lambda: nn.chain_decode(unary, torch.eye(2), [4]), "lengths must be from 0 to 3"),
        (lambda: nn.chain_decode(unary.numpy(), torch.eye(2)), "must be a torch tensor"),
        (lambda: nn.grid_decode(grid[0], -grid[1], grid[2]), "right must not be negative"),
        (lambda: nn.grid_decode(grid[0], grid[2], grid[1]), r"right must have the shape \(1, 2, 1"),
        (lambda: nn.box_hinge(unary, [[0, 0, 3, 1]]), "not in 2×3 cells"),
    ]:
        with pytest.raises(ProblemError, match=message):
            call()


def test_the_examples_run(torch, nn):
    for name in nn.__all__:
        text, names = inspect.getdoc(getattr(nn, name)), {"torch": torch, **vars(nn)}
        example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
        result = doctest.DocTestRunner().run(example)
        assert result.attempted > result.failed == 0, name


def test_the_hinge_of_a_large_picture_in_sixteen_bits_is_finite(torch, nn):
    unary = torch.zeros(1, 2, 256, 256, dtype=torch.float16)
    right, down = torch.zeros(1, 256, 255).half(), torch.zeros(1, 255, 256).half()
    assert nn.grid_hinge(unary, right, down, torch.zeros(1, 256, 256, dtype=torch.long)) == 256**2
