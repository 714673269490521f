"""What the kernels' layers do to each number between their products. NaN comes through."""

from math import log

from marl.accel.cpu.elementwise import Floats, elementwise

LN2 = log(2)
MANTISSA_BITS, EXPONENT_BIAS = 23, 127
ROUNDER = 1.5 * 2**MANTISSA_BITS + EXPONENT_BIAS  # n + this ends in the exponent of 2ⁿ
FARTHEST = 40.0  # beyond ±40, 2ᵗ changes none of these by more than 1e-12


def _power_of_two(t: Floats) -> tuple[Floats, Floats, Floats]:
    """2ᵗ = s (q + p) / (q - p), to within float32's rounding. Returns s, q and p.

    s is the nearest whole power, and the rest is Padé's approximant of degree 3.
    """
    t = t.where(">", FARTHEST, FARTHEST, t)
    t = t.where("<", -FARTHEST, -FARTHEST, t)
    whole = t + ROUNDER
    rest = t - (whole - ROUNDER)
    square = rest * rest
    q, p = 1 + LN2**2 / 10 * square, rest * (LN2 / 2 + LN2**3 / 120 * square)
    return whole.shifted(MANTISSA_BITS), q, p


def _tanh(x: Floats) -> Floats:
    """Near 0, s is 1, so no digits cancel."""
    s, q, p = _power_of_two(x * (2 / LN2))
    less, more = s - 1, s + 1
    return (less * q + more * p) / (more * q + less * p)


@elementwise
def relu(x: Floats) -> list[Floats]:
    return [x.where("<", 0, 0, x)]


@elementwise
def back_through_relu(d: Floats, after: Floats) -> list[Floats]:
    return [after.where(">", 0, d, 0)]


@elementwise
def elu(x: Floats) -> list[Floats]:
    s, q, p = _power_of_two(x * (1 / LN2))
    return [x.where("<", 0, ((s - 1) * q + (s + 1) * p) / (q - p), x)]


@elementwise
def sigmoid(x: Floats) -> list[Floats]:
    s, q, p = _power_of_two(x * (-1 / LN2))
    below = q - p
    return [below / (below + s * (q + p))]


@elementwise
def advance(r: Floats, z: Floats, from_input: Floats, recurrent: Floats, h: Floats) -> list[Floats]:
    """A GRU's n, from its two parts, and its new state. ``marl.GRU`` has the equations."""
    n = _tanh(from_input + r * recurrent)
    return [n, n + z * (h - n)]


@elementwise
def retreat(*given: Floats) -> list[Floats]:
    """From the new state's gradient to those of the gates' sums, and of h where z keeps it."""
    d, h, r, z, n, recurrent = given
    d_h = d * z
    d_n = (d - d_h) * (1 - n * n)
    d_recurrent = d_n * r
    return [d_recurrent * recurrent * (1 - r), d_h * (h - n) * (1 - z), d_n, d_recurrent, d_h]
