"""Exported models under onnxruntime, fed as ML-Agents feeds them."""

import importlib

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
from marl.controllers.stochastic import StochasticController
from marl.controllers.value import ValueController
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.deploy.stage import Stage
from marl.export.operators import UNITY_OPERATORS
from marl.nets.agents import RNNAgent
from marl.nets.moments import RunningMoments
from marl.unity.behaviour import Behaviour, UnitySensor
from marl.unity.layout import Layout
from tests.deploy.support import untrained
from tests.running import CHAOS, CUE
from tests.unity.support import Replay, agent, connected, script, vector

HERE = "tests.export.test_files"
SHARED = "obs_agent_id=False"


# What Barracuda 2.0.0 and 3.0.0 were seen to import and compute rightly, with its attributes.
BARRACUDA = dict.fromkeys(
    """
    Abs Add Cast Ceil Cos Div Exp Floor Greater Identity Less Log Max Min Mul Neg Pow Reciprocal
    Relu Reshape Sigmoid Sign Sin Softplus Sqrt Sub Tanh Where
    """.split(),  # noqa: SIM905
    "to",
) | {
    **dict.fromkeys(["Concat", "Gather", "LogSoftmax", "Softmax"], "axis"),
    **dict.fromkeys(["ArgMax", "ArgMin"], "axis keepdims"),
    **dict.fromkeys(["ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"], "axes keepdims"),
    **dict.fromkeys(["RandomNormalLike", "RandomUniformLike"], "dtype"),
    **dict.fromkeys(["Elu", "LeakyRelu", "Selu"], "alpha"),
    "Clip": "min max",
    "Conv": "dilations group kernel_shape pads strides",
    "Gemm": "transB",
    "Slice": "axes ends starts",
}


def assert_plain(model):
    """Only a reshape and a convolution meet a tensor that is not [batch, width]."""
    onnx.checker.check_model(model, full_check=True)
    assert [(o.domain, o.version) for o in model.opset_import] == [("", 9)]
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {v.name: v.type.tensor_type for v in (*graph.input, *graph.value_info, *graph.output)}
    constants = {constant.name for constant in graph.initializer}
    reshaped = {node.output[0] for node in graph.node if node.op_type == "Reshape"}
    for node in graph.node:
        assert node.op_type != "Reshape" or node.input[0] not in reshaped
        assert node.op_type in UNITY_OPERATORS
        assert {a.name for a in node.attribute} <= set(BARRACUDA[node.op_type].split())
        if node.op_type in ("Conv", "Gather", "Gemm", "Reshape"):
            assert set(node.input[1:]) <= constants
        if node.op_type not in ("Conv", "Identity", "Reshape"):
            assert node.input[0] not in constants
            assert {len(types[x].shape.dim) for x in node.input if x not in constants} == {2}
    assert onnx.TensorProto.DOUBLE not in {w.data_type for w in graph.initializer}


class Brain:
    """One model, with a memory per agent that starts at zero, as ML-Agents keeps them."""

    def __init__(self, file):
        assert_plain(onnx.load(file))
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


def export(run, *flags):
    assert main(["export", str(run), "--output", str(run / "out" / "team.onnx"), *flags]) == 0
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
        (f"config=pqn env=skirmish env_args.entities=True agent=entity entity_heads=2 {SHARED}", 1),
        (f"config=happo {CUE} env_args.sensor=entities env_args.actions=mixed agent=entity", 2),
    ],
)  # fmt: skip
def test_it_chooses_as_pytorch_does_over_whole_episodes(tmp_path, words, n_models):
    run = untrained(tmp_path, words, prepare=with_experience)
    brains, team = list(export(run).values()), Actor(load_controller(find_checkpoint(run)))
    assert len(brains) == n_models
    draws = isinstance(team.controller, StochasticController)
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
                    names = [f"deterministic_{part}_actions", f"{part}_actions"][: 2 - draws]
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
    brain = export(run, "--greedy")["team.onnx"]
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
    assert (out["continuous_actions"] == out["deterministic_continuous_actions"]).all()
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
            assert list(out.get("deterministic_discrete_actions", [[]])[0]) == list(discrete)
            continuous = expected.continuous[seat, : behaviour.actions.continuous]
            given = out.get("deterministic_continuous_actions", [[]])[0]
            np.testing.assert_allclose(given, continuous, 0, 1e-4)


def test_a_stochastic_policy_draws_from_its_distribution(tmp_path):
    def known(mac):
        mac.agent.fc2.weight.zero_()
        mac.agent.fc2.bias.copy_(torch.tensor([1.0, 2, 5, 1, 3, np.e]).log())
        mac.fixed_log_std.copy_(torch.tensor([[0.25], [0.5]]).log())

    spec = EnvSpec(2, (Sensor("obs", (1,)),), ActionSpec((3, 2), 1))
    words = "config=mappo env=unity share_parameters=False use_rnn=False obs_last_action=True"
    run, n = untrained(tmp_path, f"{words} layer_norm=False", spec, prepare=known), 20_000
    onnxruntime.set_seed(1)
    for brain, spread in zip(export(run).values(), (0.25, 0.5), strict=True):
        out = brain.decide(range(n), [np.zeros((n, 1))], np.tile([1, 0, 1, 1, 1], (n, 1)))
        first, second = out["discrete_actions"].T
        shares = np.bincount(2 * first + second, minlength=6) / n
        np.testing.assert_allclose(
            shares, np.outer([1 / 6, 0, 5 / 6], [1 / 4, 3 / 4]).flat, 0, 0.01
        )
        assert not (first == 1).any() and (out["deterministic_discrete_actions"] == [2, 1]).all()
        x = np.arctanh(out["continuous_actions"])
        np.testing.assert_allclose([x.mean(), x.std()], [1, spread], 0, 0.015)
        np.testing.assert_allclose(out["deterministic_continuous_actions"], np.tanh(1), 0, 1e-6)
        best, drawn = np.split(out["recurrent_out"][:, 0], 2, axis=1)  # each has its last action
        assert (best[:, :5] == [0, 0, 1, 0, 1]).all() and (drawn[:, :3].argmax(1) == first).all()
        assert (drawn[:, 5:] == out["continuous_actions"]).all()


def test_a_table_is_read_as_each_package_writes_it(tmp_path, capsys):
    """Barracuda lays out [rows, columns] with the rows last, and the game fills it in order."""
    crowd = Behaviour("Crowd", (UnitySensor("crowd", (4, 3), "entities"),), ActionSpec((), 2), True)
    run = untrained(tmp_path, "config=maddpg env=unity", Layout([crowd], None).spec(1))
    sensed = np.random.default_rng(0).normal(size=(1, 4, 3))
    sensed[:, -1] = 0
    expected = load_policy(run).act(sensed).continuous
    for flags, fed, version in [
        ((), sensed.reshape(1, 3, 4).transpose(0, 2, 1), "2.x"),
        (("--package-version", "3.0.0"), sensed, "3.0"),
    ]:
        out = export(run, *flags)["team.onnx"].decide([0], [fed], None)
        np.testing.assert_allclose(out["continuous_actions"], expected, 0, 1e-5)
        assert f"suits only ML-Agents {version}" in capsys.readouterr().out


class Summing(RNNAgent):
    def forward(self, x, memory, context):
        return super().forward(x.cumsum(-1), memory, context)


def test_a_network_with_no_plain_form_is_for_later_packages_alone(tmp_path, capsys):
    run = untrained(tmp_path, f"config=qmix env=two_step agent={HERE}:Summing {SHARED}")
    assert main(["export", str(run), "--package-version", "2.0.1"]) == 1
    assert "2.x, because of its operator CumSum" in capsys.readouterr().err
    assert main(["export", str(run)]) == 0
    assert "needs ML-Agents 3.0 or later" in capsys.readouterr().out
    assert onnx.load(run / "0/policy.onnx").opset_import[0].version == 15


def test_the_old_names_of_these_modules():
    old = importlib.import_module("marl.deploy.export.operators")
    assert old.UNITY_OPERATORS is UNITY_OPERATORS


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
