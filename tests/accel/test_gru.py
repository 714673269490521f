"""The equations, both kernels and torch's own cell agree, in values and in gradients."""

import pytest
import torch

from marl import GRU
from marl.accel import cuda
from marl.core.backend import accelerate


def problem(copies, n_inputs, size, device="cpu"):
    torch.manual_seed(0)
    shapes = [(3 * size, n_inputs), (3 * size, size), (3 * size,), (3 * size,)]
    leaves = [torch.randn(5, 7, 3, n_inputs), torch.randn(5, 3, size)]
    leaves += [0.3 * torch.randn(copies, *shape) for shape in shapes]
    advance = torch.rand(5, 7, 3) < 0.7
    advance[0], advance[:, 3] = False, False  # a whole episode and a whole row stand still
    return [leaf.to(device).requires_grad_() for leaf in leaves], advance.to(device)


def as_written(x, h, advance, weights, backend="torch"):
    layer = GRU(x.shape[-1], h.shape[-1], len(weights[0]))
    for name, weight in zip(list(layer._parameters), weights, strict=True):
        layer._parameters[name] = weight if len(weight) > 1 else weight[0]
    assert bool(accelerate(layer, backend).kernels) == (backend == "auto")
    return layer(x, h, advance)


def gru(*arguments):
    return as_written(*arguments, backend="auto")


def cell_by_cell(x, h, advance, weights):
    states = []
    for t in range(x.shape[1]):
        stepped = [
            torch.gru_cell(x[:, t, a], h[:, a], *(w[a % len(w)] for w in weights)) for a in range(3)
        ]
        h = torch.where(advance[:, t, :, None], torch.stack(stepped, 1), h)
        states.append(h)
    return torch.stack(states, 1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("function", [as_written, gru, cuda.gru])
@pytest.mark.parametrize(
    ("copies", "n_inputs", "size"), [(1, 64, 64), (1, 128, 128), (3, 11, 29), (1, 1, 1)]
)
def test_values_and_gradients(function, copies, n_inputs, size, device):
    leaves, advance = problem(copies, n_inputs, size, device)
    upstream = torch.randn(5, 7, 3, size, device=device)
    results = []
    for each in (function, cell_by_cell):
        out = each(leaves[0], leaves[1], advance, leaves[2:])
        results.append([out, *torch.autograd.grad(out, leaves, upstream)])
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).abs().max() < 2e-5 * theirs.abs().max()


def test_saturated_gates_stay_exact_and_nan_comes_through():
    (x, h, *weights), advance = problem(1, 4, 8)
    with torch.no_grad():
        arguments = (x * 1e4, h, advance, weights)
        torch.testing.assert_close(gru(*arguments), cell_by_cell(*arguments), atol=1e-3, rtol=0)
        assert gru(x * torch.nan, *arguments[1:])[advance].isnan().all()


@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 3, 0)])
def test_an_empty_batch(shape):
    (_, _, *weights), _ = problem(1, 4, 8)
    x, h, advance = torch.ones(*shape, 4), torch.ones(*shape[::2], 8), torch.ones(shape, dtype=bool)
    assert gru(x, h, advance, weights).shape == (*shape, 8)


def test_inputs_without_an_axis_for_the_agents_are_refused():
    (_, _, *weights), _ = problem(1, 4, 8)
    with pytest.raises(ValueError, match=r"not of shape \(2, 3, 4\)"):
        gru(torch.ones(2, 3, 4), torch.ones(2, 4, 8), torch.ones(2, 3, 4, dtype=bool), weights)


@pytest.mark.parametrize("n_episodes", [2, 20], ids=["times in chunks", "one by one"])
def test_rows_whose_gradient_is_zero_are_passed_over_safely(n_episodes):
    (_, _, *weights), _ = problem(1, 4, 8)
    x, h = (torch.randn(n_episodes, *shape, requires_grad=True) for shape in [(30, 3, 4), (3, 8)])
    advance, gradients = torch.rand(n_episodes, 30, 3) < 0.9, []
    for each in (gru, cell_by_cell):
        early = each(x, h, advance, weights)[:, [2, 18]]
        gradients.append(torch.autograd.grad(early.sum(), [x, h, *weights]))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_batch_in_two_halves_gives_the_same_values_and_gradients(copies, monkeypatch):
    monkeypatch.setattr("marl.accel.cpu.shares.WORTH_SPLITTING", 1)
    test_values_and_gradients(gru, copies, 11, 29, "cpu")


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("n_episodes", [1, 2, 5])
def test_a_single_row_without_gradients(copies, n_episodes):
    (x, h, *weights), advance = problem(copies, 11, 29)
    arguments = (x[-n_episodes:, :1], h[-n_episodes:], advance[-n_episodes:, :1])
    with torch.no_grad():
        ours = gru(*arguments, weights)
        torch.testing.assert_close(ours, cell_by_cell(*arguments, weights))
