"""What a plugin keeps outside any ``state_dict`` survives, or is named."""

import enum
import random
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass, replace
from types import SimpleNamespace as Holder

import numpy as np
import pytest
import torch
from torch import nn

import marl
from marl.checkpoints.checkpoint import find_checkpoint
from marl.core import holdings
from marl.core.attributes import ATTRIBUTES, Attributes
from marl.core.collection import Demand
from marl.core.packing import pack, unpack
from tests.running import CUE, PRESETS, Run, parts_of

HERE = "tests.checkpoints.hoarders"
SHORT = (
    "config=vdn env=two_step batch_size=4 batch_size_run=2 test_nepisode=2 log_interval=20 "
    "test_interval=40 save_model=True"
)
HOARDING = f"{SHORT} learner={HERE}:Hoarder agent={HERE}:HoardingAgent"
Point = namedtuple("Point", "x y")
Phase = enum.Enum("Phase", "WARM HOT")


@dataclass(frozen=True)
class Frozen:
    rate: float = 1.0


@dataclass(slots=True)
class Slotted:
    count: int = 0


def resumed(build, train, rebuild=None):
    """The trained holder, a new one that has loaded its state, and all that the user is told."""
    old, new = build(), (rebuild or build)()
    saving, loading = Attributes(old), Attributes(new)
    train(old)
    loading.load(unpack(pack(saving.save())))
    return old, new, " ".join(saving.news() + loading.news())


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return Run(f"{HOARDING} t_max=60", tmp_path_factory.mktemp("first"))


def test_a_resumed_run_equals_the_unbroken_one(first, tmp_path, capsys):
    whole = Run(f"{HOARDING} t_max=120", tmp_path)
    rest = Run(f"checkpoint_path={first.models} t_max=120", tmp_path)
    assert rest.curves["weight"][-2:] == whole.curves["weight"][-2:]
    states = [find_checkpoint(run.models).read("learner") for run in (whole, rest)]
    assert pack(states[0]) == pack(states[1])
    assert whole.latest["heads_train"] == 1
    assert "can't restore" not in capsys.readouterr().out


def test_a_copied_setting_follows_a_change_on_resume(first, tmp_path):
    rest = Run(f"checkpoint_path={first.models} t_max=100 pull=0.25 lr=0.125", tmp_path)
    assert rest.latest["pull"] == 0.25
    with parts_of(f"{HOARDING} lr=0.125") as parts:
        parts.learner.load_state_dict(find_checkpoint(first.models).read("learner"))
        rates = {k: o.param_groups[0]["lr"] for k, o in parts.learner.optimisers.items()}
    assert rates["scale"] == 0.125 and rates["heads"] < 0.01  # the scheduler's goes on


def test_evaluation_and_policies_get_what_the_agent_holds(first, tmp_path):
    assert first.curves["test_return_mean"][0][1] == 7 and first.latest["test_return_mean"] == 8
    evaluation = Run(f"checkpoint_path={first.models} evaluate=True seed=2", tmp_path)
    assert evaluation.latest["test_return_mean"] == 8
    agent = marl.load_policy(first.models)._controller.agent
    with parts_of(HOARDING) as parts:
        built = parts.learner.mac.agent
    assert agent.favourite == 1 and not agent.layers[1].training
    assert torch.equal(agent.projection, built.projection)
    assert torch.equal(agent.layers[0].weight, built.layers[0].weight)


def test_actors_follow_the_agent_also_back_to_its_first_value():
    words = f"{HOARDING} runner=async debug_actors=True n_actors=1 sync_interval=1 epsilon_start=0"
    with parts_of(f"{words} epsilon_finish=0") as parts:
        for t_env, favourite in ((0, 1), (100, 0)):
            parts.learner.mac.agent.favourite = favourite
            last = parts.runner.collect(Demand(12), t_env).episodes[-1]
            assert (last.rows["actions"][:-1] == favourite).all()


def test_what_cannot_be_saved_is_named_once_and_the_run_goes_on(tmp_path, capsys):
    run = Run(f"{SHORT} learner={HERE}:Forgetful t_max=60", tmp_path)
    said = capsys.readouterr().out
    assert said.index("can't restore turns (count).") < said.index("Test at step 0")
    assert said.count("turns") == said.count("pool (list)") == 1 and "scratch" not in said
    assert Run(f"checkpoint_path={run.models} t_max=80", tmp_path).latest["updates"] > 0


@pytest.mark.parametrize("name", PRESETS)
def test_our_own_learners_have_nothing_to_name(name):
    with parts_of(f"config={name} {CUE} batch_size_run=1") as parts:
        assert ATTRIBUTES in parts.learner.state_dict()
        assert parts.learner.checkpoint_notes() == []


@pytest.mark.parametrize(
    "value",
    [
        *(3, 2**70, 0.1, float("inf"), True, "text", b"\xff", None, np.float32(0.1), np.bool_(1)),
        *((1, [2.0]), {(1, "a"): {2}}, frozenset({(1, 2)}), deque([1], 3), torch.Size([2])),
        *(Counter("aab"), OrderedDict(b=1, a=2), defaultdict(list, a=[1])),
        *(np.arange(3, dtype=np.int8), torch.tensor([0.1], dtype=torch.bfloat16)),
        *(torch.ones(1, requires_grad=True), nn.Parameter(torch.ones(2))),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_first_made_in_training_comes_back_with_its_type(value):
    _, new, said = resumed(Holder, lambda holder: setattr(holder, "x", value))
    assert (repr(new.x), type(new.x), said) == (repr(value), type(value), "")


def test_generators_first_made_in_training_go_on():
    def train(holder):
        holder.dice = [np.random.Generator(np.random.Philox()), np.random.RandomState()]
        holder.dice += [random.Random(), torch.Generator().manual_seed(5)]
        draw(holder)

    def draw(holder):
        a, b, c, d = holder.dice
        return a.random(), b.normal(), c.gauss(), torch.rand((), generator=d).item()

    old, new, _ = resumed(Holder, train)
    assert draw(old) == draw(new)


def test_objects_of_the_users_classes_are_filled_in():
    shared = Frozen()

    def build():
        made = Holder(point=Point(0, 0), slotted=Slotted(), frozen=shared, gone=1)
        made.phase, made.by_phase = Phase.WARM, dict.fromkeys(Phase, 0)
        made.table, made.itself = defaultdict(lambda: 7), made
        return made

    def train(holder):
        holder.point, holder.frozen = Point(1, 2), replace(shared, rate=2.0)
        holder.slotted.count = holder.by_phase[Phase.HOT] = holder.table["a"] = 3
        holder.phase = Phase.HOT
        del holder.gone

    old, new, said = resumed(lambda: Holder(inner=build()), lambda holder: train(holder.inner))
    assert new.inner.itself is new.inner and new.inner.table.default_factory() == 7
    del old.inner.itself, new.inner.itself
    assert (new, said, shared.rate) == (old, "", 1.0)


def test_what_was_shared_stays_shared_and_what_was_parted_stays_parted():
    def build():
        net, zeros = nn.Linear(1, 1), torch.zeros(2)
        return Holder(net=net, a=zeros, b=zeros, view=zeros[:1], best=net.weight.detach())

    def train(holder):
        holder.b, holder.best = holder.b + 5, torch.full((1, 1), 9.0)
        holder.a += 1
        holder.late = [holder.net.weight, holder.b]

    _, new, _ = resumed(build, train)
    assert (new.a.tolist(), new.b.tolist(), new.best.item()) == ([1, 1], [5, 5], 9)
    assert new.view.data_ptr() == new.a.data_ptr() and new.net.weight.item() != 9
    assert new.late[0] is new.net.weight and new.late[1] is new.b


def test_a_lazy_layer_in_a_list_takes_its_saved_weights():
    x = torch.ones(1, 3)
    old, new, said = resumed(lambda: Holder(nets=[nn.LazyLinear(2)]), lambda h: h.nets[0](x))
    assert torch.equal(old.nets[0](x), new.nets[0](x)) and not said


def test_a_constant_that_is_now_built_differently_is_kept_and_named():
    old, new, said = resumed(lambda: Holder(table=torch.randn(3)), id)
    assert torch.equal(old.table, new.table) and "built differently now: table." in said


def test_a_part_that_is_no_longer_built_is_named():
    *_, said = resumed(lambda: Holder(heads=[nn.Linear(1, 1)]), id, Holder)
    assert "does not build it: heads." in said


def test_a_list_of_another_length_is_refused_by_name():
    def heads(n):
        return lambda: Holder(heads=[nn.Linear(1, 1) for _ in range(n)])

    with pytest.raises(ValueError, match="heads has 2 items there and 3 here"):
        resumed(heads(2), id, heads(3))


def test_tools_and_stand_ins_for_methods_are_passed_over(tmp_path):
    class Fast:
        def __init__(self):
            self.calls = iter(())

        def __call__(self):
            pass

    with (tmp_path / "log").open("w") as file:
        holder = Holder(net=nn.GRU(1, 1), file=file, act=torch.relu, kind=nn.ReLU, span=range(3))
        attributes = Attributes(holder)
        holder.net.forward, holder.late = Fast(), lambda: None
        assert attributes.save() == {} and attributes.news() == []


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_modules_in_lists_and_bare_parameters_are_moved(device):
    with parts_of(HOARDING) as parts:
        learner = parts.learner
    learner.heads[0].train()
    learner.to(torch.device(device))
    assert {"heads[1]", "mac.agent.layers[0]"} <= learner.networks().keys()
    held = [x for _, x in holdings.walk(holdings.attributes(learner)) if type(x) is nn.Parameter]
    weights = [*held, learner.heads[1][0].weight, learner.mac.agent.layers[0].weight]
    assert {x.device.type for x in weights} == {device} and not learner.heads[0].training
