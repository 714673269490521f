"""Loading the folders that PyMARL and EPyMARL save."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from marl import load_policy
from marl.checkpoints.checkpoint import find_checkpoint
from marl.compat.pymarl_models import find_pymarl_models
from marl.compat.pymarl_weights import NETWORKS, load_pymarl
from marl.core.errors import CheckpointError, MarlError
from marl.nets.critics.base import taken_actions
from marl.nets.extras import Extras
from tests import pymarl_style
from tests.running import CUE, ROOT, Run, batch_of, configure, parts_of

DATA = ROOT / "tests/data/lbf_qmix"
FORAGING = (
    "config=qmix env=gymma env_args.key=lbforaging:Foraging-2s-8x8-2p-2f-coop-v3 "
    "env_args.time_limit=50 test_nepisode=1"
)
TRAINED = f"{FORAGING} obs_last_action=False"
N_AGENTS, N_OBS, N_ACTIONS, WIDTH = 2, 4, 3, 8  # of the task Cue, and of the networks below


def saved(network):
    return torch.load(DATA / f"800093/{network}.th", weights_only=True)


def save(folder, **networks):
    folder.mkdir(exist_ok=True)
    for name, state in networks.items():
        torch.save(state, folder / f"{name}.th")
    return folder


def load(parts, words, folder, networks):
    return load_pymarl(parts.learner, find_pymarl_models(folder), configure(words).values, networks)


def test_a_team_trained_by_epymarl_scores_as_it_did_there(tmp_path):
    """There: 0.82. The mean of 200 episodes has a standard error of about 0.025."""
    run = Run(f"{TRAINED} checkpoint_path={DATA} evaluate=True test_nepisode=200", tmp_path)
    assert run.curves["test_return_mean"] == [(800_093, pytest.approx(0.82, abs=0.075))]


@pytest.mark.parametrize(("key", "step"), [("checkpoint_path", 800_093), ("init_from", 0)])
def test_training_goes_on_from_their_weights(key, step, tmp_path):
    sizes = "hidden_dim=64 use_rnn=True batch_size=2 batch_size_run=1"
    run = Run(f"{TRAINED} {sizes} {key}={DATA} t_max={step + 150}", tmp_path)
    assert run.curves["test_return_mean"][0][0] == step and run.latest["updates"] > 0
    learner = find_checkpoint(run.models / str(step)).read("learner")
    for prefix in ("", "target_"):
        torch.testing.assert_close(learner[f"{prefix}mixer"], saved("mixer"))
        agent = {k.removeprefix("agent."): v for k, v in learner[f"{prefix}mac"].items()}
        torch.testing.assert_close(agent, saved("agent"))


def test_other_commands_are_told_how_to_make_a_checkpoint_of_it(tmp_path):
    with pytest.raises(CheckpointError, match=r"checkpoint_path=.* t_max=0"):
        load_policy(DATA)
    run = Run(f"{TRAINED} checkpoint_path={DATA} t_max=0", tmp_path)
    assert load_policy(run.models).spec.n_agents == 2


@pytest.mark.parametrize("agent", ["rnn", "tests.pymarl_style:Agent"])
def test_unshared_agents_keep_their_seats(agent, tmp_path):
    args = SimpleNamespace(rnn_hidden_dim=WIDTH, n_actions=N_ACTIONS, n_agents=N_AGENTS)
    team = pymarl_style.WholeTeam(N_OBS, args)
    words = f"config=vdn_ns {CUE} hidden_dim=8 obs_last_action=False obs_agent_id=False"
    with parts_of(f"{words} agent={agent}") as parts:
        load(parts, words, save(tmp_path, agent=team.state_dict()), NETWORKS)
        batch = batch_of(parts, 5)
        outputs = parts.learner.mac.unroll(batch).outputs[:, 0]
    expected, _ = team(batch["obs"][:, 0], torch.zeros(5, N_AGENTS, WIDTH))
    torch.testing.assert_close(outputs, expected)


@pytest.mark.parametrize(
    ("layers", "names"),
    [
        (1, {"hyper_w_1.0.": "hyper_w_1.", "hyper_w_final.0.": "hyper_w_final."}),
        (
            2,
            {"hyper_w_1": "hyper_w1", "hyper_w_final": "hyper_w2"}
            | {"hyper_b_1": "hyper_b1.0", "V": "hyper_b2"},
        ),
    ],
    ids=["one layer", "pymarl2"],
)
def test_other_layouts_of_the_mixer(layers, names, tmp_path):
    words = f"config=qmix {CUE} hypernet_layers={layers}"
    with parts_of(words) as parts:
        expected = {k: torch.randn_like(v) for k, v in parts.learner.mixer.state_dict().items()}
        theirs = expected
        for ours, other in names.items():
            theirs = {name.replace(ours, other): weight for name, weight in theirs.items()}
        load(parts, words, save(tmp_path, agent={}, mixer=theirs), ["mixer"])
        torch.testing.assert_close(parts.learner.mixer.state_dict(), expected)


@pytest.mark.parametrize(
    ("words", "inputs"),
    [
        ("config=ippo", "obs id"),
        ("config=ippo_ns", "obs"),
        ("config=mappo common_reward=False", "state id"),
        ("config=mappo_ns", "state"),
        ("config=coma", "state others id"),
        ("config=coma obs_last_action=False", "state obs others id"),
        ("config=coma_ns obs_last_action=False", "state others"),
        ("config=maddpg_ns", "state actions"),
    ],
)
def test_a_critic_gives_the_values_that_it_gave_there(words, inputs, tmp_path):
    words += f" {CUE} critic_hidden_dim={WIDTH}"
    with parts_of(words) as parts:
        batch, critic, is_coma = batch_of(parts, 5), parts.learner.critic, "coma" in words
        taken = taken_actions(batch)
        actions = taken[:, :1].flatten(1)[:, None].expand(-1, N_AGENTS, -1)
        blocks = {
            "obs": batch["obs"][:, 0],
            "state": batch["state"][:, :1].expand(-1, N_AGENTS, -1),
            "id": torch.eye(N_AGENTS).expand(5, -1, -1),
            "actions": actions,
            "others": actions * (1 - torch.eye(N_AGENTS)).repeat_interleave(N_ACTIONS, 1),
        }
        x = torch.cat([blocks[name] for name in inputs.split()], -1)
        nets = [pymarl_style.Critic(x.shape[-1], WIDTH, 3 if is_coma else 1) for _ in range(2)]
        nets = nets if "_ns" in words else nets[:1] * N_AGENTS
        state = [net.state_dict() for net in nets] if "_ns" in words else nets[0].state_dict()
        said = load(parts, words, save(tmp_path, agent={}, critic=state), ["critic"])
        if "maddpg" in words:
            found = critic(batch, taken, taken, Extras())[0]
        else:
            found = parts.learner._assess(batch, None, Extras()).fitted[0]
    expected = torch.stack([net(x[:, i]) for i, net in enumerate(nets)], 1)
    expected = expected.gather(-1, batch["actions"][:, 0]) if is_coma else expected
    torch.testing.assert_close(found[:, 0], expected[..., 0])
    assert said.endswith("critic.")


def test_one_value_for_the_team_takes_the_mean_effect_of_the_id(tmp_path):
    words, net = f"config=mappo {CUE} critic_hidden_dim=8", pymarl_style.Critic(10, WIDTH, 1)
    with parts_of(words) as parts:
        said = load(parts, words, save(tmp_path, agent={}, critic=net.state_dict()), ["critic"])
        batch = batch_of(parts, 5)
        found = parts.learner._assess(batch, None, Extras()).values[:, 0]
    assert "does not see the agent's id" in said
    torch.testing.assert_close(
        found, net(torch.cat([batch["state"][:, 0], torch.ones(5, 2) / 2], 1))
    )


def test_a_critic_without_a_counterpart_starts_anew_unless_it_is_all_that_was_asked(
    tmp_path, capsys
):
    agent = pymarl_style.Agent(6, SimpleNamespace(rnn_hidden_dim=64, n_actions=N_ACTIONS))
    critic = pymarl_style.Critic(16, 128, 1)
    folder = save(tmp_path / "7", agent=agent.state_dict(), critic=critic.state_dict())
    words = f"config=maddpg {CUE} use_rnn=True t_max=0 test_nepisode=1"
    Run(f"{words} checkpoint_path={folder}", tmp_path)
    assert "The critic starts anew" in capsys.readouterr().out
    with pytest.raises(CheckpointError, match="by seat"):
        Run(f"{words} critic_from={folder}", tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (FORAGING, "Try adding: obs_last_action=False$"),
        (f"{TRAINED} hidden_dim=8 use_rnn=False", "Try adding: hidden_dim=64 use_rnn=True$"),
        (f"{TRAINED} share_parameters=False", "Try adding: share_parameters=True$"),
        (f"{TRAINED} mixing_embed_dim=4", r"mixer\.th.*Try adding: mixing_embed_dim=32$"),
        (f"{TRAINED} config=mappo", r"critic\.th is missing"),
        (f"{TRAINED} load_step=best", "no test returns"),
        (f"config=qmix {CUE}", "a task with other sizes"),
        ("evaluate=True", "holds no settings. Choose an algorithm"),
    ],
    ids=range(8),
)
def test_a_misfit_is_named(words, message, tmp_path):
    with pytest.raises(MarlError, match=message):
        Run(f"{words} checkpoint_path={DATA}", tmp_path)


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


@pytest.mark.parametrize("content", ["object", "cut short", "no tensors"])
def test_only_tensors_are_read(content, tmp_path):
    trap = Trap(tmp_path / "sprung")
    folder = save(tmp_path / "1", agent={"fc1.weight": trap if content == "object" else 3})
    if content == "cut short":
        (folder / "agent.th").write_bytes((DATA / "800093/agent.th").read_bytes()[:5000])
    with pytest.raises(CheckpointError, match=r"agent\.th is damaged, or holds more"):
        Run(f"config=qmix {CUE} checkpoint_path={folder} evaluate=True", tmp_path)
    assert not trap.file.exists()
