"""What a little random play shows of an environment, which its spec does not say."""

from typing import NamedTuple


class Survey(NamedTuple):
    n_areas: int  # teams that play at once
    episode_steps: int  # the median; at least this many, if too few episodes ended
    rewarded_share: float  # of the steps, those whose reward told something
    reward_size: float = 1.0  # by how much such a reward stood out; 1 if none did
    steps: int = 0  # what it cost
    saw_an_ending: bool = True
    saw_a_time_limit: bool = True
