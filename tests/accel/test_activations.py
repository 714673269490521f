"""The kernels' activations, against float64. The GRU's gradients are in test_gru.py."""

import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import special

from marl.accel.cpu.activations import advance, back_through_relu, elu, relu, sigmoid
from marl.accel.cpu.elementwise import WIDTH


@numba.njit(fastmath={"reassoc", "nsz", "arcp"})  # a caller's options must not reach them
def each_of(x, out):
    zero = np.zeros_like(x)
    sigmoid((x,), (out[0],))
    advance((zero, zero, x, zero, zero), (out[1], out[4]))
    elu((x,), (out[2],))
    relu((x,), (out[3],))
    back_through_relu((x, x), (out[4],))


def computed(x):
    each_of(x, out := np.empty((5, len(x)), "f"))
    return out


def exact(x):
    x = x.astype(float)
    below, above = np.expm1(np.minimum(x, 0)), np.maximum(x, 0)
    return [special.expit(x), np.tanh(x), below + above, above, np.where(x > 0, x, 0)]


def test_they_are_right_to_a_few_roundings_also_near_zero():
    sizes = np.r_[np.geomspace(1e-30, 1e30, 5001), np.linspace(0, 30, 100_000)]
    x = np.r_[sizes, -sizes].astype("f")
    (of_sigmoid, *others), (exact_sigmoid, *exact_others) = computed(x), exact(x)
    np.testing.assert_allclose(others, exact_others, rtol=4e-7)
    np.testing.assert_allclose(of_sigmoid, exact_sigmoid, rtol=2e-6, atol=1e-12)
    assert of_sigmoid.max() <= 1 and abs(others[0]).max() <= 1


@pytest.mark.parametrize("size", [3, WIDTH, WIDTH + 3])
def test_infinity_and_nan_in_vectors_and_in_what_is_left_over(size):
    x = np.resize([np.inf, -np.inf, np.nan], size).astype("f")
    np.testing.assert_allclose(computed(x), exact(x), atol=1e-7)


def test_arrays_with_gaps_are_refused():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda x: relu((x,), (x,)))(np.ones(8, "f")[::2])


def test_a_cached_kernel_follows_a_change_to_an_equation(tmp_path):
    (tmp_path / "outer.py").write_text(
        "import numpy\nfrom inner import f\nfrom marl.core.compiled import compiled\n"
        "@compiled()\ndef g(x):\n    f((x,), (x,))\n    return x[0]\nprint(g(numpy.ones(1, 'f')))"
    )
    for factor in (2, 33):
        (tmp_path / "inner.py").write_text(
            "from marl.accel.cpu.elementwise import elementwise\n"
            f"@elementwise\ndef f(x):\n    return [x * {factor}]"
        )
        assert float(subprocess.check_output([sys.executable, "outer.py"], cwd=tmp_path)) == factor
