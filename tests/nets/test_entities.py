"""The agent over entities: its equations, its symmetries, and every learner on it."""

import math

import numpy as np
import pytest
import torch

from marl import ActionSpec, EnvSpec, Sensor
from marl.core.clock import Clock
from marl.core.errors import ConfigError
from marl.nets.agents import AgentContext
from marl.nets.attention import attend, attend_by_products
from marl.nets.extras import Extras
from tests.learners.test_every_preset import next_batch, ready_batch
from tests.running import PRESETS, configure, parts_of

LISTED = "env=skirmish env_args.entities=True"
SMALL = f"{LISTED} agent=entity hidden_dim=8 entity_dim=8 batch_size_run=2 batch_size=2"


def spec_of(n_allies=2, n_enemies=3, continuous=0):
    allies = Sensor("obs_allies", (n_allies, 2), "entities")
    enemies = Sensor("obs_enemies", (n_enemies, 3), "entities")
    actions = ActionSpec((2 + n_enemies,), continuous, "obs_enemies")
    return EnvSpec(2, (allies, Sensor("obs", (4,)), enemies), actions)


def controller(words, spec):
    torch.manual_seed(0)
    return configure(f"config={words} env=skirmish").settings.mac.build(spec)


def situation(spec):
    """Readings ``[B, T, A, ...]`` with much padding, and last actions."""
    fields = {sensor.name: torch.randn(5, 4, 2, *sensor.shape) for sensor in spec.sensors}
    for name in ("obs_allies", "obs_enemies"):
        fields[name] *= torch.rand(*fields[name].shape[:-1], 1) < 0.5
    return fields, torch.eye(spec.actions.width)[torch.randint(spec.actions.width, (5, 4, 2))]


def outputs(mac, fields, last):
    everyone = torch.ones(last.shape[:3], dtype=torch.bool)
    context = AgentContext(everyone, everyone, Extras())
    x = mac._inputs(fields, last if mac.n_last else None)
    return mac.agent(x, mac.initial_state(len(last))["hidden"], context).outputs


@torch.no_grad()
@pytest.mark.parametrize("n_rows", [1, 2], ids=["acting", "training"])
def test_worked_numbers(n_rows):
    sensors = Sensor("obs", (1,)), Sensor("obs_enemies", (3, 1), "entities")
    spec = EnvSpec(1, sensors, ActionSpec((4,), targets="obs_enemies"))
    words = "iql agent=entity entity_dim=1 hidden_dim=1 agent_layers=1 use_rnn=False"
    mac = controller(f"{words} obs_agent_id=False", spec)
    weights = {
        "entities.embed.0": ([[1, 0.5]], [0]),  # of the row, and of its having been the target
        "entities.embed_own": ([[2, 0]], [0]),
        "entities.rounds.0": ([[math.log(3)], [1], [1]], [0, 0, 0]),  # q, k, v
        "core.fc1": ([[0, 0, 1]], [0]),  # so the hidden layer is the summary
        "core.fc2": ([[1], [0], [0]], [0, 2, -1]),  # the plain action, w, b
    }
    for name, (weight, bias) in weights.items():
        state = {"weight": torch.tensor(weight), "bias": torch.tensor(bias)}
        mac.agent.get_submodule(name).load_state_dict(state)
    fields = {"obs": torch.tensor([0.25]), "obs_enemies": torch.tensor([[0.5], [0], [1]])}
    fields = {name: x.expand(1, n_rows, 1, *x.shape) for name, x in fields.items()}
    # e = (1, padding, 2), whose attention is 1 : 3 and 1 : 9, so it becomes (2.75, 0, 3.9).
    expected = torch.tensor([6.65 / 3, 4.5, -1, 6.8]).expand(1, n_rows, 1, 4)
    torch.testing.assert_close(outputs(mac, fields, torch.eye(4)[3].expand_as(expected)), expected)


@pytest.mark.parametrize(
    ("words", "continuous"),
    [
        ("qmix", 0),
        ("pqn entity_layers=2 entity_heads=4", 0),
        ("qmix_ns entity_layers=0", 0),
        ("mappo obs_last_action=True", 2),
    ],
)
def test_reordering_enemies_reorders_the_attack_values_and_changes_nothing_else(words, continuous):
    mac = controller(f"{words} agent=entity", spec := spec_of(continuous=continuous))
    fields, last = situation(spec)
    before, choices = outputs(mac, fields, last), [0, 1, 4, 2, 3, 5, 6][: 5 + continuous]
    fields["obs_enemies"] = fields["obs_enemies"][..., [2, 0, 1], :]
    fields["obs_allies"] = fields["obs_allies"].flip(-2)
    after = outputs(mac, fields, last[..., choices])
    torch.testing.assert_close(after, before[..., choices])
    assert not torch.allclose(after, before, atol=1e-3)


def test_its_attention_is_the_teams():
    torch.manual_seed(0)
    given = *torch.randn(3, 7, 5, 6), torch.rand(7, 5) < 0.6, 2
    torch.testing.assert_close(attend_by_products(*given), attend(*given))


def test_rows_of_padding_change_nothing():
    short, long = (controller("qmix agent=entity", spec_of(*n)) for n in ((2, 3), (4, 5)))
    long.load_state_dict(short.state_dict())
    fields, last = situation(short.spec)
    expected, pad = outputs(short, fields, last), torch.nn.functional.pad
    fields["obs_allies"] = pad(fields["obs_allies"], (0, 0, 1, 1))
    fields["obs_enemies"] = pad(fields["obs_enemies"], (0, 0, 0, 2))
    torch.testing.assert_close(outputs(long, fields, pad(last, (0, 2)))[..., :5], expected)


@pytest.mark.parametrize("sizes", [(2, 3), (0, 3), (0, 0)])
def test_a_batch_in_which_nobody_is_seen_has_finite_gradients(sizes):
    mac = controller("qmix agent=entity", spec := spec_of(*sizes))
    fields, last = situation(spec)
    outputs(mac, {name: 0 * x for name, x in fields.items()}, last).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in mac.parameters())


@pytest.mark.parametrize("words", ["qmix", "dcg agent=entity", "mat agent=entity"])
def test_a_network_with_no_output_for_each_row_can_still_tell_the_targets_apart(words):
    mac = controller(words, spec := spec_of())
    fields, last = situation(spec)
    before = outputs(mac, fields, last)
    fields["obs_allies"] = fields["obs_allies"].flip(-2)
    torch.testing.assert_close(outputs(mac, fields, last), before)
    fields["obs_enemies"] = fields["obs_enemies"].flip(-2)
    assert not torch.allclose(outputs(mac, fields, last), before, atol=1e-3)


@pytest.mark.parametrize("name", PRESETS)
def test_every_learner_trains_it(name):
    words = f"{SMALL} config={name} prefill_steps=0 role_action_spaces_update_start=0"
    with parts_of(f"{words} scene_defaults=False backend=torch") as parts:
        batch, agent = ready_batch(parts), parts.learner.mac.agent
        before = [weight.clone() for weight in agent.parameters()]
        metrics = parts.learner.update(batch, Clock()).metrics
    assert all(np.isfinite(float(value)) for value in metrics.values())
    assert not any(map(torch.equal, before, agent.parameters()))


@pytest.mark.parametrize("words", ["qmix", "mappo", "qmix agent=rnn"])
def test_the_kernels_that_serve_it_agree_with_torch(words):
    found = []
    for backend in ("auto", "torch"):
        with parts_of(f"{SMALL} config={words} backend={backend} scene_defaults=False") as parts:
            batch, mac = next_batch(parts, Clock()), parts.learner.mac
            metrics = parts.learner.update(batch, Clock()).metrics
            found.append((batch["actions"], metrics, [weight.grad for weight in mac.parameters()]))
            assert ("RNNAgent.forward" in parts.backend.kernels) == (backend == "auto")
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=skirmish", "set env_args.entities=True"),
        (f"{LISTED} entity_heads=3", "a multiple of"),
        (f"{LISTED} entity_heads=2 entity_layers=0", "no attention"),
        (f"{LISTED} agent_layers=1", "at least 2"),
    ],
)
def test_what_it_cannot_do_is_refused(words, message):
    with pytest.raises(ConfigError, match=message), parts_of(f"config=vdn agent=entity {words}"):
        pass
