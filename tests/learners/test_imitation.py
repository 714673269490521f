"""Learning from recordings, which `marl record` makes here."""

import math
import re
import shlex
import shutil

import numpy as np
import pytest
import torch
from torch import nn

import marl
from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli import main, record
from marl.learners.cloning import MARGIN, margin
from tests.experiment import test_resume
from tests.learners.test_paper_settings import learner_and_batch
from tests.running import CHAOS, Run, parts_of
from tests.tasks import Cue

TAUGHT = f"env={__name__}:TaughtCue"
TINY = "hidden_dim=16 batch_size_run=8 batch_size=8 test_nepisode=32 test_at_start=False"
SIGNALS = " ".join(f"{s}_strength=0.1 {s}_hidden_dim=8" for s in ("curiosity", "rnd", "gail"))


class TaughtCue(Cue):
    def scripted(self):
        cues, actions = self.cues()[..., None], self.spec.actions
        discrete = cues.repeat(len(actions.branches), -1)
        return marl.Actions(discrete, np.float32(0.6 * (cues - 1)).repeat(actions.continuous, -1))


def recorded(folder, words, policy="scripted", episodes=30):
    record.main([policy, f"--output={folder}", f"--episodes={episodes}", "with", *words.split()])
    return folder


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("cue"), TAUGHT)


def notes_of(words):
    with parts_of(f"{TINY} {TAUGHT} {words}") as parts:
        return "\n".join(n for result in parts.feed.updates(marl.Clock()) for n in result.notes)


def test_the_margin_loss():
    values = torch.tensor([[1.0, 0.0, 5.0], [1.0, 1.0, 0.0], [0.0, 2.0, 0.0]])
    available = torch.tensor([[True, True, False]]).expand(3, 3)
    misses = margin(values, available, torch.zeros(3, dtype=torch.long))
    assert misses.tolist() == pytest.approx([0, MARGIN, 2 + MARGIN])


def test_gails_reward_and_loss_where_it_is_sure_to_three_quarters(demos):
    learner, batch = learner_and_batch(
        f"config=ippo {TAUGHT} gail_demo_path={demos} gail_strength=2"
    )
    gail = learner.returns.signals.gail
    nn.init.zeros_(gail.discriminator[-1].weight)
    nn.init.constant_(gail.discriminator[-1].bias, math.log(3))
    assert gail.of(batch).unique().tolist() == pytest.approx([2 * math.log(4)])
    decisions = gail.select(batch)[1]
    assert gail.loss(decisions)[0].item() == pytest.approx(math.log(16 / 3))

    gail.discriminator = nn.Linear(4, 1, bias=False)
    gail.discriminator.weight.data = torch.tensor([[0.0, 0, 0, 12]])  # that reading is always 0
    slope = 12 / 4
    assert gail.loss(decisions)[0].item() == pytest.approx(math.log(4) + 10 * (slope - 1) ** 2)


@pytest.mark.parametrize(
    ("config", "task"),
    [
        ("mappo", "env_args.actions=mixed env_args.delay=2"),
        ("vdn", "env_args.actions=branched"),
        ("ddpg prefill_steps=0", "env_args.actions=continuous"),
    ],
)
def test_cloning_alone_teaches_the_task(config, task, tmp_path):
    demos = recorded(tmp_path / "demos", f"{TAUGHT} {task}")
    words = f"demo_path={demos} extrinsic_strength=0 lr=0.001 bc_strength=20 bc_epochs=8"
    words += f" t_max={500 if config == 'mappo' else 32} save_model=False scene_defaults=False"
    run = Run(f"config={config} {TINY} {TAUGHT} {task} {words}", tmp_path)
    assert run.latest["test_return_mean"] > 0.9


def test_gail_alone_teaches_the_task(demos, tmp_path):
    words = f"gail_demo_path={demos} gail_strength=1 gail_use_actions=True extrinsic_strength=0"
    words += " gail_lr=0.005 gail_hidden_dim=64 lr=0.01 batch_size=32 t_max=200"
    run = Run(f"config=iql {TINY} {TAUGHT} {words} save_model=False", tmp_path)
    assert run.latest["test_return_mean"] > 0.9 and "bc_loss" not in run.latest


def test_a_filled_buffer_teaches_what_the_recorded_play_earns(demos, tmp_path):
    """The team itself plays for one step."""
    words = f"config=vdn {TINY} {TAUGHT} batch_size_run=1 t_max=1 updates_per_episode=60"
    words += " buffer_size=100"
    run = Run(f"{words} demo_path={demos} bc_strength=0 save_model=False", tmp_path)
    assert run.latest["target_mean"] > 0.9 and run.latest["updates"] == 60
    assert run.latest["buffer_fill"] == 31 / 100


def test_clonings_rate_falls_and_then_it_stops(demos):
    words = f"config=mappo {TAUGHT} demo_path={demos} lr=0.01 bc_strength=0.5 bc_steps=100"
    learner, batch = learner_and_batch(f"{words} bc_epochs=3 bc_batch_size=2")
    learner.learn(batch, marl.Clock(t_env=75))
    optimiser = learner._cloning.optimiser
    assert optimiser.torch.param_groups[0]["lr"] == pytest.approx(0.00125)
    assert len(batch) == 4 and optimiser.state_dict()["state"][0]["step"] == 3 * 2
    assert "bc_loss" not in learner.learn(batch, marl.Clock(t_env=100)).metrics


@pytest.mark.parametrize(
    ("variant", "actions"),
    [
        ("qmix window=3 prioritised_replay=True success_share=0.5", "branched"),
        ("mappo rollout_steps=60 fragment_steps=3 image_encoder=patches bc_epochs=1", "mixed"),
        ("isac common_reward=False standardise_observations=True", "continuous"),
    ],
)
def test_all_at_once_resume_bit_for_bit(variant, actions, tmp_path, monkeypatch):
    task = f"env_args.actions={actions} env_args.rich={actions == 'mixed'}"
    player = Run(f"config=ippo {CHAOS} {task} hidden_dim=8 t_max=0 test_nepisode=1", tmp_path)
    demos = recorded(tmp_path / "demos", task, str(player.models), episodes=4)
    words = f"{variant} {task} {SIGNALS} gail_use_actions=True demo_path={demos} bc_steps=200"
    test_resume.test_a_run_that_is_stopped_and_resumed_equals_the_unbroken_one(
        words, tmp_path, monkeypatch
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("config=mappo demo_path={}", r"\(30 episodes, 30 steps\): the agents clone them, less"),
        ("config=qmix demo_path={} bc_steps=0", "clone them; the buffer starts with them.$"),
        ("config=qmix demo_path={} buffer_size=10", "the last 10, as no more fit"),
        ("config=qmix demo_path={} demo_fill_buffer=False", r"until step [\d,]+\.$"),
        ("config=qmix demo_path={}/Marl_seat0.demo", "stay out of the buffer.*without its team"),
        ("config=qmix demo_path={}/Marl_seat0.demo demo_fill_buffer=True", "starts with them"),
        ("config=rode demo_path={} bc_strength=0 gail_strength=1", "GAIL(?s:.*)lack this.*roles"),
        ("config=mappo demo_path={} bc_strength=0", "'demo_path' has no effect"),
        ("config=mappo gail_demo_path={}", "'gail_demo_path' has no effect without gail_strength"),
        ("config=mappo rnd_lr=0.1", "'rnd_lr' has no effect without rnd_strength"),
        ("config=qmix bc_steps=5", "'bc_steps' has no effect without demo_path"),
        ("config=qmix", "^$"),
    ],
)
def test_a_run_says_what_it_does_with_its_keys(words, said, demos):
    assert re.search(said, notes_of(words.format(demos)))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("config=mappo gail_strength=1", "gail_strength.*set demo_path"),
        ("config=mappo bc_strength=1", "bc_strength.*set demo_path"),
        ("config=qmix demo_fill_buffer=True", "demo_fill_buffer.*set demo_path"),
        ("config=mappo demo_path={} lr=0", "multiplies lr"),
        ("config=rode demo_path={}", "Set bc_strength=0"),
        ("config=rode demo_path={} bc_strength=0 demo_fill_buffer=True", "can't be replayed"),
        ("config=mappo demo_path={}/absent.demo", "absent.demo"),
        ("config=mappo demo_path={} env_args.actions=mixed", "other actions"),
    ],
)
def test_what_cant_be_is_refused_before_a_step_is_taken(words, said, demos):
    with pytest.raises(marl.MarlError, match=said):
        notes_of(words.format(demos))


def test_only_training_opens_recordings_and_a_resume_may_change_the_signals(demos, tmp_path):
    own = shutil.copytree(demos, tmp_path / "dé mos")
    words = f"config=vdn {TINY} {TAUGHT} 'demo_path={own}' gail_strength=1 t_max=16"
    models = Run(words, tmp_path).models
    shutil.rmtree(own)
    assert main(["print_config", "with", *shlex.split(words)]) == 0
    assert marl.load_policy(models).spec == find_checkpoint(models).spec
    assert "test_return_mean" in Run(f"checkpoint_path={models} evaluate=True", tmp_path).latest
    with pytest.raises(marl.MarlError, match="dé mos"):
        Run(f"checkpoint_path={models} t_max=32", tmp_path)
    changed = "demo_path=null gail_strength=0 rnd_strength=1 t_max=32"
    latest = Run(f"checkpoint_path={models} {changed}", tmp_path).latest
    assert "rnd_reward" in latest and not {"gail_reward", "bc_loss"} & latest.keys()
