import numpy as np
import pytest

from marl.runners.cursors import Cursors


@pytest.mark.parametrize("n_slots", [1, 3])
def test_slots_are_found_at_their_own_rows_in_and_out_of_lock_step(n_slots):
    random = np.random.default_rng(0)
    cursors, expected = Cursors(np.zeros(n_slots, np.int64)), np.zeros(n_slots, np.int64)
    cells = np.arange(n_slots * 300).reshape(n_slots, 300)
    kinds_of_index = set()
    for _ in range(300):
        (slots,) = (random.random(n_slots) < 0.9).nonzero()
        if random.random() < 0.3:
            cursors.move(slots, 0)
            expected[slots] = 0
            at, furthest = cursors.latest(slots)
        else:
            at, furthest = cursors.advance(slots)
            expected[slots] += 1
        assert cursors.rows.tolist() == expected.tolist()
        assert cells[at].tolist() == cells[slots, expected[slots]].tolist()
        assert furthest == expected[slots].max(initial=0)
        kinds_of_index.add(type(at[0]))
    assert kinds_of_index == {slice, np.ndarray}
