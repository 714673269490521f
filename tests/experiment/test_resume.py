"""The same seed gives the same run, however it is interrupted, tested or saved."""

import signal

import numpy as np
import pytest
import torch

from marl import QLearner
from marl.checkpoints.checkpoint import find_checkpoint
from marl.experiment.loop import Loop
from marl.experiment.stopping import StopRequest
from tests.running import CHAOS, CUE, PRESETS, Run

SMALL = "hidden_dim=8 critic_hidden_dim=8 batch_size_run=3 batch_size=4 buffer_size=12 t_max=240"
SMALL += " test_nepisode=2 test_interval=100 log_interval=50 updates_per_step=0.1 prefill_steps=20"
SMALL += " role_action_spaces_update_start=50 standardise_rewards=True"


def leaves(state, path=""):
    if isinstance(state, dict | list | tuple):
        for key, value in state.items() if isinstance(state, dict) else enumerate(state):
            yield from leaves(value, f"{path}/{key}")
    else:
        yield path, state.tolist() if isinstance(state, torch.Tensor | np.ndarray) else state


def learned(models):
    """The final weights, optimisers and stored experience."""
    checkpoint = find_checkpoint(models)
    return flat(checkpoint.read("learner"), checkpoint.read("experience")["feed"])


def flat(learner, feed):
    for ring in ("rows", "constants") if "buffer" in feed else ():
        stretches = feed["buffer"][ring]["rows"]  # where a ring wraps round is of no account
        stretches |= {name: torch.cat(parts) for name, parts in stretches.items()}
    return dict(leaves({"learner": learner, "feed": feed}))


@pytest.mark.parametrize(
    "variant",
    [
        *PRESETS,
        "qmix prioritised_replay=True window=3 standardise_observations=True",
        "mappo rollout_steps=17 n_minibatches=2 critic_use_rnn=True env_args.actions=mixed",
        "vdn window=3 success_share=0.5 exploration_hold=3",
        "poca rollout_steps=40 fragment_steps=3 env_args.rich=True image_encoder=patches",
        "ddpg noise=ou env_args.actions=continuous",
        "vdn env=skirmish",
        "vdn env=skirmish env_args.entities=True agent=entity entity_dim=4",
        "vdn runner=parallel n_workers=1",
        "vdn env=gym env_args.key=lbforaging:Foraging-5x5-2p-1f-v3",
        "mappo env=mamujoco env_args.key=Hopper-3x1 rollout_steps=30",
    ],
)
def test_a_run_that_is_stopped_and_resumed_equals_the_unbroken_one(variant, tmp_path, monkeypatch):
    words = f"{SMALL} {CHAOS} config={variant}"
    checks, check = [], StopRequest.check
    monkeypatch.setattr(StopRequest, "check", lambda self: checks.append(self) or check(self))
    unbroken, halfway = Run(words, tmp_path / "unbroken"), len(checks) // 2

    def ctrl_c_halfway(self):
        checks.pop()
        self.requested = len(checks) < halfway
        check(self)

    monkeypatch.setattr(StopRequest, "check", ctrl_c_halfway)
    with pytest.raises(KeyboardInterrupt):
        Run(words, tmp_path / "stopped")
    monkeypatch.undo()
    (models,) = tmp_path.glob("stopped/models/*")
    stopped_at = find_checkpoint(models).t_env
    resumed = Run(f"checkpoint_path={models}", tmp_path / "stopped")

    assert 0 < stopped_at < 240
    assert learned(resumed.models) == learned(unbroken.models)
    for name, curve in unbroken.curves.items():
        later = [point for point in curve if point[0] > stopped_at]
        assert [point for point in resumed.curves[name] if point[0] > stopped_at] == later, name


def test_a_run_stopped_among_its_last_updates_finishes_them_when_resumed(tmp_path, monkeypatch):
    words = f"config=vdn {CUE} batch_size_run=40 batch_size=8 t_max=40"
    unbroken, update = Run(words, tmp_path / "unbroken"), QLearner.update

    def ctrl_c_at_the_tenth(self, batch, clock):
        if clock.updates == 10:
            signal.raise_signal(signal.SIGINT)
        return update(self, batch, clock)

    monkeypatch.setattr(QLearner, "update", ctrl_c_at_the_tenth)
    with pytest.raises(KeyboardInterrupt):
        Run(words, tmp_path)
    resumed = Run(f"checkpoint_path={next(tmp_path.glob('models/*'))}", tmp_path)
    assert learned(resumed.models) == learned(unbroken.models)
    assert find_checkpoint(resumed.models).test_return == unbroken.latest["test_return_mean"]


@pytest.mark.parametrize("name", PRESETS)
def test_testing_logging_and_saving_change_nothing_that_is_learned(name, tmp_path):
    words = f"{SMALL} {CHAOS} config={name} test_greedy=False t_max=150"
    seldom = Run(f"{words} test_interval=1e9 log_interval=1e9", tmp_path)
    often = Run(f"{words} test_interval=30 test_nepisode=3 save_model_interval=40", tmp_path)
    assert seldom.latest["updates"] and learned(often.models) == learned(seldom.models)


def test_another_seed_gives_another_run(tmp_path):
    one, two = (Run(f"{SMALL} {CHAOS} config=qmix seed={seed}", tmp_path) for seed in (1, 2))
    assert learned(one.models) != learned(two.models)


@pytest.mark.parametrize(
    "setting", ["env=unity env_args.num_areas=2", f"{CHAOS} runner=async n_actors=1 n_workers=1"]
)
def test_unity_and_async_runs_resume_with_learner_and_buffer(setting, tmp_path, monkeypatch):
    words = f"config=qmix {setting} hidden_dim=8 batch_size=2 prioritised_replay=True"
    first = Run(f"{words} test_nepisode=1 t_max=300", tmp_path)
    taken_up = []
    resume = Loop.resume

    def resume_and_look(loop, checkpoint):
        resume(loop, checkpoint)
        lead = loop.training.lead
        taken_up.append(flat(lead.learner.state_dict(), lead.feed.state_dict()))

    monkeypatch.setattr(Loop, "resume", resume_and_look)
    second = Run(f"checkpoint_path={first.models} t_max=600", tmp_path)
    assert first.latest["updates"] and taken_up == [learned(first.models)]
    # With an empty buffer, the first new episode would bring no update.
    new = {name: second.latest[name] - first.latest[name] for name in ("episode", "updates")}
    assert new["updates"] == new["episode"] > 0
