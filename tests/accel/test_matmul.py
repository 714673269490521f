"""The matrix product, whichever way it goes, and the arrays that kernels make."""

import itertools

import numba
import numpy as np
import pytest
import torch

from marl.accel.cpu import arrays, matmul
from marl.accel.cpu.vectors import SPARSE_WIDTH, WINDOW

product = numba.njit(lambda a, b, start, c: matmul.product(a, b, start, c))
add_product = numba.njit(lambda a, b, c: matmul.add_product(a, b, c))
transposed = numba.njit(lambda matrix, width: matmul.transposed(matrix, width))
turned = numba.njit(lambda a, b: matmul.turned(a, b))
zeros = numba.njit(lambda shape, dtype: arrays.zeros(shape, dtype))


def normal(*shape):
    """From torch, which starts it on a cache line."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).numpy()


@pytest.mark.parametrize("m", [0, 1, 4, 7, 11, 13, 25])
@pytest.mark.parametrize("n", [1, 3, 4, 9, 16, 37, 64, 149])
def test_the_product_covers_every_remainder(m, n):
    a, b, c = (
        np.random.default_rng(0).normal(size=s).astype("f") for s in [(m, 5), (5, n), (m, n)]
    )
    for left in (a, np.asfortranarray(a)):
        total = c.copy()
        add_product(left, b, total)
        np.testing.assert_allclose(total, c + a @ b, atol=1e-5)
        product(left, b, b[:1], total)
        np.testing.assert_allclose(total, b[:1] + a @ b, atol=1e-5)


@pytest.mark.parametrize("depth", [0, 256, 257, 600])
def test_a_deep_product_starts_once(depth):
    a, b = (
        np.random.default_rng(0).integers(-3, 4, s).astype("f") for s in [(5, depth), (depth, 70)]
    )
    start, total = np.ones((1, 70), "f"), np.empty((5, 70), "f")
    product(a, b, start, total)
    assert (total == 1 + a @ b).all()


def test_a_transpose_covers_every_remainder():
    for m, n in itertools.product([1, 7, 8, 19, 24], repeat=2):
        matrix = np.arange(m * n, dtype="f").reshape(m, n)
        assert (transposed(matrix, m + 3) == np.pad(matrix.T, [(0, 0), (0, 3)])).all()


@pytest.mark.parametrize("depth", [WINDOW, WINDOW + 1, 99, 2 * WINDOW, 600])
@pytest.mark.parametrize("n", [SPARSE_WIDTH, 2 * SPARSE_WIDTH + 16])
@pytest.mark.parametrize("m", [1, 21])
def test_skipping_zeros_changes_no_bit(m, n, depth):
    a, b, start = np.maximum(normal(m, depth) - 0.2, 0), normal(depth, n), normal(1, n)
    a[1:2], a[2:3], a[:, 5], a[:, -1] = 0, 1, 0, -2  # an empty row, a full one, the last column
    a[2:3, 5] = 0
    sums = np.empty((2, m, n), "f")
    product(np.repeat(a, 2, 1)[:, ::2], b, start, sums[0])  # rows with gaps are never skipped in
    np.testing.assert_allclose(sums[0], start + a @ b, atol=1e-4)
    b[5, 0] = np.nan  # it is only ever multiplied by zero, so it shows which way was taken
    product(a, b, start, sums[1])
    assert sums[0].tobytes() == sums[1].tobytes()


def test_a_nan_on_the_left_is_no_zero():
    a, c = np.zeros((3, WINDOW), "f"), np.zeros((3, SPARSE_WIDTH), "f")
    a[1, -1] = np.nan
    add_product(a, normal(WINDOW, SPARSE_WIDTH), c)
    assert np.isnan(c[1]).all() and not c[::2].any()


def test_a_transpose_is_copied_only_for_its_zeros_or_its_crowded_rows():
    a, b = normal(70, 80), normal(70, SPARSE_WIDTH)
    for given, is_copied in (a, False), (np.maximum(a, 0), True), (normal(70, 128), True):
        result = turned(given, b)
        assert (result == given.T).all() and np.shares_memory(result, given) != is_copied


def test_shapes_and_types_that_do_not_fit_are_refused():
    with pytest.raises(numba.TypingError):
        add_product(normal(2, 3).astype(float), normal(3, 5), normal(2, 5))
    with pytest.raises(ValueError, match="not as wide"):
        add_product(normal(2, 3), normal(4, 5), normal(2, 5))


@pytest.mark.parametrize("shape", [(0,), (5,), (3, 0, 2), (2, 3, 1, 7)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_new_arrays_are_as_numpys_and_start_on_a_cache_line(shape, dtype):
    for _ in range(20):  # so that the memory has been used before
        own = zeros(shape, dtype)
        assert (own.shape, own.dtype, own.ctypes.data % 64) == (shape, dtype, 0)
        assert own.flags.c_contiguous and own.flags.writeable and not own.any()
        own[...] = 1
