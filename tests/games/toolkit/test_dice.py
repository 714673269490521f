import numpy as np
from scipy import stats

from marl.tasks.toolkit.dice import below, uniform


def test_the_stream_is_splitmix64():
    dice = np.array([1234567])
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [uniform(dice, 0) for _ in expected] == [(bits >> 11) / 2**53 for bits in expected]


def test_neighbouring_seeds_give_unrelated_numbers():
    dice = np.arange(6001)
    first = np.array([below(dice, slot, 6) for slot in range(len(dice))])
    assert stats.chisquare(np.bincount(6 * first[1:] + first[:-1], minlength=36)).pvalue > 0.01
