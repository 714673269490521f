from marl.data.ring import Ring
from tests.running import parts_of


def test_a_buffer_of_episodes_takes_its_last_three_quarters_in_one_go(monkeypatch):
    sizes, grow = [], Ring._grow
    monkeypatch.setattr(Ring, "_grow", lambda ring, n: (sizes.append(n), grow(ring, n)))
    with parts_of("config=vdn env=spread batch_size_run=40 buffer_size=400 window=null") as parts:
        for _ in range(12):
            parts.feed.store(parts.runner.collect(parts.feed.demand(), 0))
    assert parts.feed.buffer.episodes_in_buffer == 400
    assert [n for n in sizes if n > 400 * 26 / 3] == [10_500]
