"""Exported models under onnxruntime, fed as ML-Agents feeds them."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from marl.checkpoints.checkpoint import find_checkpoint
from marl.checkpoints.policy import load_controller, load_policy
from marl.cli import main
from marl.controllers.actor import Actor
from marl.controllers.base import Situation
from marl.controllers.value import ValueController
from marl.core.specs import ActionSpec
from marl.deploy.export.operators import UNITY_OPERATORS
from marl.deploy.stage import Stage
from marl.nets.agents import RNNAgent
from marl.nets.moments import RunningMoments
from marl.unity.behaviour import Behaviour, UnitySensor
from marl.unity.layout import Layout
from tests.deploy.support import untrained
from tests.running import CHAOS
from tests.unity.support import Replay, agent, connected, script, vector

HERE = "tests.deploy.export.test_files"
SHARED = "obs_agent_id=False"


class Brain:
    """One model, with a memory per agent that starts at zero, as ML-Agents keeps them."""

    def __init__(self, file):
        self.model = onnx.load(file)
        onnx.checker.check_model(self.model, full_check=True)
        graph = self.model.graph
        assert [(o.domain, o.version) for o in self.model.opset_import] == [("", 15)]
        assert {node.op_type for node in graph.node} <= UNITY_OPERATORS
        typed = onnx.shape_inference.infer_shapes(self.model).graph.value_info
        kinds = {v.type.tensor_type.elem_type for v in typed} | {
            w.data_type for w in graph.initializer
        }
        assert onnx.TensorProto.DOUBLE not in kinds
        self.session = onnxruntime.InferenceSession(str(file))
        assert all(i.type == "tensor(float)" for i in self.session.get_inputs())
        assert all(i.shape[0] == "batch" for i in self.session.get_inputs())
        self.inputs = {i.name: i.shape[1:] for i in self.session.get_inputs()}
        self.memories = {}

    def decide(self, ids, readings, allowed):
        feed = {f"obs_{i}": reading for i, reading in enumerate(readings)}
        if "action_masks" in self.inputs:
            feed["action_masks"] = allowed
        if "recurrent_in" in self.inputs:
            blank = np.zeros(self.inputs["recurrent_in"])
            feed["recurrent_in"] = [self.memories.get(i, blank) for i in ids]
        values = self.session.run(None, {k: np.asarray(v, np.float32) for k, v in feed.items()})
        out = {o.name: v for o, v in zip(self.session.get_outputs(), values, strict=True)}
        self.memories.update(zip(ids, out.get("recurrent_out", ()), strict=False))
        return out


def export(run):
    assert main(["export", str(run), "--output", str(run / "out" / "team.onnx")]) == 0
    return {file.name: Brain(file) for file in sorted((run / "out").iterdir())}


def as_in_unity(reading):
    return reading.transpose(0, 3, 1, 2) / 255 if reading.dtype == np.uint8 else reading


def with_experience(mac):
    """What training would leave in buffers: running moments, and roles."""
    for module in mac.modules():
        if isinstance(module, RunningMoments):
            module.update(0.4 + 0.3 * torch.randn(50, len(module.mean)))
    if roles := getattr(mac, "roles", None):
        roles.formed_at.fill_(0)
        roles.vectors.normal_()
        roles.actions.copy_(torch.rand(roles.actions.shape) < 0.5)[1] = False


@pytest.mark.parametrize(
    ("words", "n_models"),
    [
        (f"config=qmix env=skirmish {SHARED}", 1),
        ("config=qmix env=skirmish", 3),
        (f"config=qmix {CHAOS} env_args.actions=branched env_args.rich=True {SHARED}", 1),
        (f"config=vdn {CHAOS} env_args.rich=True image_encoder=patches exploration_hold=4", 3),
        (f"config=iql env=skirmish use_rnn=False obs_last_action=False {SHARED}", 1),
        (f"config=mappo env=skirmish standardise_observations=True {SHARED}", 1),
        (f"config=mappo {CHAOS} env_args.actions=mixed env_args.rich=True share_parameters=False "
         f"use_rnn=True obs_last_action=True {SHARED}", 3),
        (f"config=maddpg env=spread env_args.continuous_actions=True {SHARED}", 1),
        (f"config=masac {CHAOS} env_args.actions=continuous obs_last_action=True {SHARED}", 1),
        (f"config=rode env=skirmish role_interval=3 {SHARED}", 1),
        (f"config=pqn {CHAOS} {SHARED}", 1),
        (f"config=happo {CHAOS} env_args.actions=mixed", 3),
    ],
)  # fmt: skip
def test_it_chooses_as_pytorch_does_over_whole_episodes(tmp_path, words, n_models):
    run = untrained(tmp_path, words, prepare=with_experience)
    brains, team = list(export(run).values()), Actor(load_controller(find_checkpoint(run)))
    assert len(brains) == n_models
    stage, taken = Stage.of(find_checkpoint(run)), set()
    with stage.open() as env:
        rows, episode = env.reset(stage.seeds()), 0
        sensors = sorted(sensor.name for sensor in env.spec.sensors)
        while episode < 6:
            expected = team.decide(rows, Situation("test", 0, np.random.default_rng(0))).actions
            hidden = team.memory_at_last_row(0, answered=False)["hidden"]
            acting = rows.view["acts"][-1].nonzero()[0]
            for model, brain in enumerate(brains):
                if not len(seats := acting[acting % n_models == model]):
                    continue
                out = brain.decide(
                    [(episode, seat) for seat in seats],
                    [as_in_unity(rows.view[name][-1, seats]) for name in sensors],
                    rows.view["avail_actions"][-1, seats],
                )
                if hidden.size:
                    carried = out["recurrent_out"][:, 0, : hidden.shape[1]]
                    np.testing.assert_allclose(carried, hidden[seats], 0, 1e-4)
                for part, actions in expected._asdict().items():
                    names = [f"{part}_actions", f"deterministic_{part}_actions"]
                    for name in names * bool(actions.size):
                        np.testing.assert_allclose(
                            out[name], actions[0, seats], 0, 1e-4, strict=True
                        )
                        taken.update(out[name].flat)
            rows = env.step(expected)
            episode += rows.n_ended
    assert len(taken) >= 3


def test_the_names_constants_and_types_that_the_loader_checks(tmp_path):
    words = f"config=mappo {CHAOS} env_args.actions=mixed env_args.rich=True {SHARED}"
    run = untrained(tmp_path, f"{words} use_rnn=True obs_last_action=True hidden_dim=8")
    brain = export(run)["team.onnx"]
    assert brain.inputs == {
        "obs_0": [4],
        "obs_1": [2, 9, 7],
        "obs_2": [3, 2],
        "action_masks": [3],
        "recurrent_in": [1, 12],
    }
    zeros = [np.zeros((2, *brain.inputs[f"obs_{i}"])) for i in range(3)]
    out = brain.decide([0, 1], zeros, [[0, 0, 1], [0, 1, 0]])
    assert {name: (value.shape, value.dtype.name) for name, value in out.items()} == {
        "version_number": ((1,), "float32"),
        "memory_size": ((1,), "float32"),
        "continuous_action_output_shape": ((1,), "float32"),
        "discrete_action_output_shape": ((1, 1), "float32"),
        "continuous_actions": ((2, 1), "float32"),
        "deterministic_continuous_actions": ((2, 1), "float32"),
        "discrete_actions": ((2, 1), "int64"),
        "deterministic_discrete_actions": ((2, 1), "int64"),
        "recurrent_out": ((2, 1, 12), "float32"),
    }
    assert [out[name].item() for name in list(out)[:4]] == [3, 12, 1, 3]
    assert out["discrete_actions"].tolist() == [[2], [1]]
    assert out["recurrent_out"][:, 0, 8:11].tolist() == [[0, 0, 1], [0, 1, 0]]


def test_a_scene_gets_an_input_for_each_of_its_own_sensors(tmp_path):
    table = {"name": "table", "shape": [2, 2], "float_data": {"data": [0] * 4}}
    image = {"name": "eye", "shape": [2, 3, 4], "float_data": {"data": [0] * 24}}  # 2.x: H, W, C
    seen = agent(0, image, vector(0, 0, 0, name="rays"), table, vector(0, 0, name="world"))
    with connected(Replay(script([seen], package="2.3.0")), state_sensor="world") as env:
        run = untrained(tmp_path, "config=qmix env=unity hidden_dim=8", env.spec)
    assert export(run)["team.onnx"].inputs == {
        "obs_0": [4, 2, 3],
        "obs_1": [3],
        "obs_2": [2, 2],
        "obs_3": [2],
        "action_masks": [3],
        "recurrent_in": [1, 11],
    }


@pytest.mark.parametrize("config", ["qmix", "mappo"])
def test_unequal_behaviours_each_get_a_model_that_pads_as_training_did(tmp_path, config):
    n = int(config == "mappo")
    sensors = {
        "rays": UnitySensor("rays", (3,), "vector"),
        "table": UnitySensor("table", (4,), "vector", unflattened=(2, 2)),
        "world": UnitySensor("world", (2,), "vector"),
        "eye": UnitySensor("eye", (5, 4, 3), "image", compressed=True),
        "patch": UnitySensor("patch", (3, 4, 1), "image", compressed=True),
        "crowd": UnitySensor("crowd", (4, 2), "entities"),
    }
    kinds = {
        "Striker": (["crowd", "eye", "rays", "table", "world"], ActionSpec((3, 2), n)),
        "Goalie": (["patch", "rays", "world"], ActionSpec((2,), 2 * n)),
        "Coach": (["eye", "world"], ActionSpec((4,) * (1 - n), n)),
    }
    behaviours = [
        Behaviour(f"{name}?team=0", tuple(map(sensors.get, names)), actions)
        for name, (names, actions) in kinds.items()
    ]
    layout, rng = Layout(behaviours, "world"), np.random.default_rng(0)
    words = f"config={config} env=unity use_rnn=True obs_last_action=True {SHARED}"
    run = untrained(tmp_path, words, layout.spec(3))
    brains, policy = export(run), load_policy(run)

    def reading(sensor):
        values = rng.random((1, *sensor.shape), np.float32)
        return (255 * values).astype(np.uint8) if sensor.compressed else 4 * values - 2

    for _ in range(25):
        views, outs = [], []
        for kind, (name, behaviour) in enumerate(zip(kinds, behaviours, strict=True)):
            readings = list(map(reading, behaviour.sensors))
            allowed = rng.random((1, behaviour.actions.n_choices)) < 0.7
            allowed[:, np.cumsum(behaviour.actions.branches, dtype=int) - 1] = True
            views.append(layout.arrange(kind, readings, allowed))
            brain = brains[f"team_{name}.onnx"]
            fed = [
                as_in_unity(x).reshape(1, *brain.inputs[f"obs_{i}"]) for i, x in enumerate(readings)
            ]
            outs.append(brain.decide([0], fed, allowed))
        view = {name: np.concatenate([v[name] for v in views]) for name in views[0]}
        expected = policy.act({s.name: view[s.name] for s in layout.sensors}, view["avail_actions"])
        for seat, (out, behaviour) in enumerate(zip(outs, behaviours, strict=True)):
            discrete = expected.discrete[seat, : len(behaviour.actions.branches)]
            assert list(out.get("discrete_actions", [[]])[0]) == list(discrete)
            continuous = expected.continuous[seat, : behaviour.actions.continuous]
            np.testing.assert_allclose(out.get("continuous_actions", [[]])[0], continuous, 0, 1e-4)


class Eavesdropper(RNNAgent):
    """It does not own up to it in ``acts_alone``."""

    def forward(self, x, memory, context):
        return super().forward(x + x.mean(2, keepdim=True), memory, context)


class WithTorchGRU(RNNAgent):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.gru = torch.nn.GRU(sizes.n_inputs, sizes.n_inputs)

    def forward(self, x, memory, context):
        return super().forward(self.gru(x.flatten(0, 2)[None])[0].view(x.shape), memory, context)


class Moody(RNNAgent):
    def forward(self, x, memory, context):
        return super().forward(x if x.any() else -x, memory, context)


class OwnWay(ValueController):
    def act(self, view, memory, situation):
        return super().act(view, memory, situation._replace(mode="random"))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("agent=marl.nets.communication:CommunicatingAgent", "These agents communicate"),
        (f"agent={HERE}:Eavesdropper", "These agents communicate"),
        (f"agent={HERE}:WithTorchGRU", "operators that Unity can't run: GRU"),
        (f"agent={HERE}:Moody obs_agent_id=False", "does not compute what the original does"),
        (f"mac={HERE}:OwnWay", "OwnWay chooses actions in its own way"),
    ],
)
def test_what_the_game_could_not_run_is_refused(tmp_path, capsys, words, reason):
    run = untrained(tmp_path, f"config=qmix env=skirmish {words}")
    assert main(["export", str(run)]) == 1
    assert reason in capsys.readouterr().err and not list(tmp_path.rglob("*.onnx"))
