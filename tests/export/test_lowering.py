"""Networks of users' own keep their meaning in plain form."""

import io
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch.nn import functional

from marl.export.lowering import NoPlainForm, lower
from tests.export.test_files import assert_plain

WEIGHT = torch.randn(4, 4, generator=torch.Generator().manual_seed(0))
FUNCTIONS = {
    "attention": lambda x: (x @ WEIGHT @ x.transpose(1, 2)).softmax(1) @ x,
    "constants first": lambda x: (1 - x) / (2 + WEIGHT[0].abs()) + 3 / (1 + x * x),
    "moves": lambda x: torch.cat([x.flip(1)[:, ::2], torch.ones_like(x)], 1)[:, :, [3, 0]],
    "padding": lambda x: functional.pad(x, (1, 2, 0, 1), value=7).repeat(1, 2, 1),
    "truths": lambda x: torch.where((x >= 0) & ~(x > 1) | (x.long() == -1), x, x.bool().float()),
    "reductions": lambda x: x.amax(1) + x.mean((1, 2))[:, None] + x.argmin(1) + x.sum(1),
    "norm": lambda x: functional.layer_norm(x, [4], WEIGHT[0], WEIGHT[1]).clamp(max=0.5),
    "curves": lambda x: torch.max(functional.elu(x), functional.selu(x).cos()) + x.ceil().sin(),
    "slopes": lambda x: torch.min(functional.softplus(x), functional.leaky_relu(x)).amin(1),
    "gemm": lambda x: functional.linear(x.flatten(0, 1), WEIGHT, WEIGHT[0]).view(-1, 3, 4).tanh(),
    "convolution": lambda x: functional.conv2d(x[:, None], WEIGHT.view(4, 1, 2, 2), padding=1),
}


def traced(function):
    class Model(torch.nn.Module):
        def forward(self, x):
            return function(x).flatten(1)

    file, names = io.BytesIO(), {"input_names": ["x"], "output_names": ["y"]}
    with warnings.catch_warnings(action="ignore"):
        axes = {"x": {0: "batch"}, "y": {0: "batch"}}
        example = (torch.zeros(2, 3, 4),)
        torch.onnx.export(
            Model(), example, file, dynamic_axes=axes, opset_version=15, dynamo=False, **names
        )
    return onnx.load_from_string(file.getvalue())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_computes_what_torch_does(name):
    plain = lower(traced(FUNCTIONS[name]))
    assert_plain(plain)
    x = np.random.default_rng(0).normal(size=(5, 3, 4)).round(1).astype(np.float32)
    (y,) = onnxruntime.InferenceSession(plain.SerializeToString()).run(None, {"x": x})
    np.testing.assert_allclose(y, FUNCTIONS[name](torch.from_numpy(x)).flatten(1), 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("function", "kind"),
    [(lambda x: x.cumsum(1), "CumSum"), (lambda x: WEIGHT[x.argmax(2)], "Gather")],
)
def test_what_has_no_plain_form_is_named(function, kind):
    with pytest.raises(NoPlainForm, match=kind):
        lower(traced(function))
