"""What can't fit or can't end is refused, by the name of the key that decides it."""

import numpy as np
import psutil
import pytest

from marl.core.errors import CheckpointError, MarlError
from marl.runners import watchdog
from tests.running import CHAOS, Run
from tests.tasks import Chaos

ENDLESS = "env=tests.experiment.test_fitting:Wait env_args.length=1e9 batch_size_run=1"


class Heavy(Chaos):
    def __init__(self, settings):
        super().__init__(settings)
        self.world = np.ones(10**6, np.uint8)


@pytest.mark.parametrize(
    ("words", "key"),
    [
        ("env=two_step hidden_dim=16384", "hidden_dim"),
        ("env=two_step config=mappo critic_hidden_dim=16384", "critic_hidden_dim"),
        ("env=skirmish batch_size_run=65536", "batch_size_run"),
        ("env=unity batch_size_run=65536", "batch_size_run"),
        (f"env={__name__}:Heavy batch_size_run=65536", "batch_size_run"),
        ("env=two_step test_nepisode=1e10", "test_nepisode"),
    ],
)
def test_on_a_machine_of_4_gb(words, key, tmp_path, monkeypatch):
    machine = psutil.virtual_memory()._replace(total=4 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    with pytest.raises(MarlError, match=key):
        Run(f"config=qmix {words}", tmp_path)


def test_more_copies_than_the_run_has_steps_for(tmp_path):
    with pytest.raises(MarlError, match=r"batch_size_run.*t_max=200,000"):
        Run("config=qmix env=matrix batch_size_run=65536 t_max=200000", tmp_path)


@pytest.mark.parametrize("name", ["qmix", "mappo"])
def test_episodes_that_never_end(name, tmp_path):
    with pytest.raises(MarlError, match=r"not ended in 50 steps.*env_args\.time_limit"):
        Run(f"config={name} {ENDLESS} longest_episode=50", tmp_path)


def test_first_episodes_that_grow_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "MOST_OPEN_BYTES", 10**5)
    with pytest.raises(MarlError, match=r"No episode has ended in 1,... steps.*time_limit"):
        Run(f"config=qmix {ENDLESS}", tmp_path)


@pytest.mark.parametrize(("env", "n_warnings"), [(CHAOS, 1), ("env=skirmish", 0)])
def test_an_agent_with_every_action_masked_is_warned_of_once(env, n_warnings, tmp_path, caplog):
    Run(f"config=vdn {env} t_max=200 test_nepisode=8", tmp_path)
    assert caplog.text.count("its mask forbids every action") == n_warnings


def test_weights_of_other_sizes_are_named_with_the_keys_that_set_them(tmp_path):
    models = Run("config=vdn env=two_step t_max=0 hidden_dim=8", tmp_path).models
    sizes = r"agent\.fc1\.weight is 8 x \d+ there and 64 x \d+ here"
    with pytest.raises(CheckpointError, match=f"{sizes}.*trained with hidden_dim=8\\.$"):
        Run(f"config=vdn env=two_step init_from={models}", tmp_path)
    with pytest.raises(CheckpointError, match=r"Its environment had 2 agents.*this one has 3"):
        Run(f"config=vdn {CHAOS} hidden_dim=8 init_from={models}", tmp_path)
