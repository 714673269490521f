import numpy as np

from marl.core.seeding import EpisodeSeeds


def test_an_episodes_seed_depends_on_the_root_and_its_number_alone():
    at_once, seeds = EpisodeSeeds(7).take(1000), EpisodeSeeds(7)
    in_parts = np.concatenate([seeds.take(n) for n in (0, 1, 254, 2, 600, 143)])
    assert in_parts.tolist() == at_once.tolist()
    assert EpisodeSeeds(7, count=700).take(1)[0] == at_once[700]
    assert len({*at_once, *EpisodeSeeds(8).take(1000)}) == 2000
    assert at_once.dtype == np.int64 and 0 <= at_once.min() <= at_once.max() < 2**31
