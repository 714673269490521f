"""Agents and mixers written for PyMARL."""

import pickle

import pytest
import torch

from marl import load_policy
from marl.core.clock import Clock
from marl.core.errors import ConfigError
from marl.nets.agents import AgentContext
from marl.nets.extras import Extras
from tests.running import CHAOS, CUE, Run, batch_of, configure, parts_of

STYLE = "tests.pymarl_style"
QMIX = f"config=qmix {CHAOS} hidden_dim=8 batch_size_run=2"


def copy_agent(ours, theirs):
    if not hasattr(theirs, "agents"):
        theirs.load_state_dict(ours.state_dict())
        return
    for i, agent in enumerate(theirs.agents):
        agent.load_state_dict({name: weight[i] for name, weight in ours.state_dict().items()})


@pytest.mark.parametrize(
    ("agent", "shared"),
    [
        ("Agent", True),
        ("Agent", False),
        ("AgentWithAxis", True),
        ("AgentWithAxis", False),
        ("WholeTeam", False),
    ],
)
@pytest.mark.parametrize("env", [CHAOS, "env=skirmish"], ids=["waiting", "dying"])
def test_the_same_weights_give_the_same_values_and_updates(agent, shared, env):
    words = f"{QMIX} {env} share_parameters={shared} optimizer=rmsprop"
    plugged = f"{words} agent={STYLE}:{agent} mixer={STYLE}:Mixer"
    with parts_of(words) as ours, parts_of(plugged) as theirs:
        batch, learners = batch_of(ours, 6), (ours.learner, theirs.learner)
        copy_agent(ours.learner.mac.agent, theirs.learner.mac.agent.net)
        theirs.learner.mixer.net.load_state_dict(ours.learner.mixer.state_dict())
        theirs.learner.start_from_loaded_weights()
        assert not batch.acts[batch["filled"][..., 0]].all()
        torch.testing.assert_close(*(x.mac.unroll(batch).outputs[batch.acts] for x in learners))
        # Where an agent waits, ours repeats its last values and theirs computes new ones.
        for n in range(3 if env != CHAOS else 0):
            metrics = [learner.learn(batch, Clock(updates=n)).metrics for learner in learners]
            torch.testing.assert_close(*metrics, rtol=1e-3, atol=1e-5)


def test_its_own_keys_and_its_first_hidden_state_count():
    with parts_of(f"{QMIX} agent={STYLE}:Agent output_scale=3 first_hidden=0.5") as parts:
        agent, sizes = parts.learner.mac.agent, parts.learner.mac.sizes
    x = torch.randn(1, 2, sizes.n_agents, sizes.n_inputs)
    everyone = torch.ones(x.shape[:3], dtype=torch.bool)
    memory = torch.zeros(1, sizes.n_agents, 8)
    outputs = agent(x, memory, AgentContext(everyone, everyone, Extras())).outputs
    net, hidden = agent.net, torch.full((sizes.n_agents, 8), 0.5)
    for row in x[0]:
        hidden = net.rnn(net.fc1(row).relu(), hidden)
    torch.testing.assert_close(outputs[0, -1], 3 * net.fc2(hidden))


@pytest.mark.parametrize("preset", ["vdn", "qtran", "mappo"])
def test_it_trains_resumes_and_is_deployed_with_its_keys(preset, tmp_path):
    words = f"config={preset} {CUE} agent={STYLE}:Agent output_scale=2 batch_size=4 test_nepisode=1"
    words += f" mixer={STYLE}:Sum" * (preset == "vdn")
    first = Run(f"{words} t_max=16", tmp_path)
    resumed = Run(f"checkpoint_path={first.models} t_max=32", tmp_path)
    assert resumed.latest["updates"] > first.latest["updates"] > 0
    assert not first.config.notices and resumed.config.values["output_scale"] == 2
    assert load_policy(resumed.models).act(torch.zeros(2, 4)).discrete.shape == (2, 1)
    mac = first.config.settings.mac  # as it is sent to an actor
    assert pickle.loads(pickle.dumps(mac)) == mac


def test_a_switch_that_we_lack_reaches_a_class_that_reads_it(tmp_path, monkeypatch):
    (tmp_path / "normed.py").write_text(
        "from normed_helper import wanted\n"
        "class Agent:\n    def forward(self, args): return wanted(args)\n"
    )
    (tmp_path / "normed_helper.py").write_text("def wanted(args): return args.use_layer_norm\n")
    monkeypatch.syspath_prepend(tmp_path)
    mac = configure(f"{QMIX} agent=normed:Agent use_layer_norm=True").settings.mac
    assert mac.settings.network.agent.settings.args["use_layer_norm"] is True


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"agent={STYLE}:Agent output_scael=2", "Unknown key 'output_scael'"),
        (f"agent={STYLE}:Agent hidden_dim=wide", "expected a whole number"),
        (f"agent={STYLE}:Demanding", "reads args.n_heads, which is not set"),
        (f"agent={STYLE}:Mixer", r"can't be built as Agent\(input_shape, args\)"),
        (f"mixer={STYLE}:Agent", r"can't be built as Mixer\(args\)"),
    ],
)
def test_a_mistake_is_named(words, message):
    with pytest.raises(ConfigError, match=message), parts_of(f"{QMIX} {words}"):
        pass
