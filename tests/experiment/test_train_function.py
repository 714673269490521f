"""``marl.train`` and ``marl.evaluate``."""

import json
import logging
import random
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from sacred import SETTINGS

import marl
from examples.own_env import Rendezvous
from marl.cli import main
from marl.nets.agents import RNNAgent
from tests.running import ROOT, run_main

QUICK = {
    "t_max": 200,
    "seed": 5,
    "batch_size": 4,
    "batch_size_run": 2,
    "test_nepisode": 2,
    "test_interval": 100,
    "use_tensorboard": False,
    "use_cuda": False,
    "scene_defaults": False,
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def train(**settings):
    return marl.train(**{"config": "vdn", "env": Rendezvous} | QUICK | settings)


def weights(models):
    latest = max(models.iterdir(), key=lambda path: int(path.name))
    with np.load(latest / "learner.npz") as archive:
        return {name: array.tobytes() for name, array in archive.items()}


def record(number, file="run.json"):
    with open(f"results/sacred/{number}/{file}", encoding="utf-8") as text:  # noqa: PTH123
        return json.load(text)


def paying(reward):
    """A new class of the same name each time, as when a notebook's cell is run again."""

    class Cell(Rendezvous):
        def step(self, actions):
            return self.observe(), marl.Outcome(team_reward=reward, terminated=True)

    return Cell


class Noisy(RNNAgent):
    """Its result depends on torch's global generator at every step."""

    def forward(self, x, memory, context):
        return super().forward(x + 0.1 * torch.randn_like(x), memory, context)


def test_it_gives_the_command_lines_result_and_record(tmp_path):
    words = " ".join(f"{key}={value}" for key, value in QUICK.items())
    env = "env=examples.own_env:Rendezvous env_args.length=5"
    assert run_main(f"with config=qmix {env} {words}", tmp_path).returncode == 0
    (theirs,) = tmp_path.glob("results/models/*")
    with torch.no_grad():
        run = train(config="qmix", env_args={"length": np.int64(5)})
    assert run.clock.updates > 0
    assert weights(run.models) == weights(theirs)
    assert record(run.id, "config.json") == record(1, "config.json") == run.config
    assert record(run.id)["status"] == "COMPLETED"
    assert record(run.id)["result"] == record(1)["result"] == run.metrics["test_return_mean"]
    logged = record(run.id, "metrics.json")["test_return_mean"]
    assert run.curves["test_return_mean"] == [*zip(logged["steps"], logged["values"], strict=True)]
    assert marl.evaluate(run) == marl.evaluate(theirs) != {}


def test_the_policy_is_the_checkpoints_even_if_none_is_saved():
    saved, unsaved = train(), train(save_model=False)
    policies = saved.policy, unsaved.policy, marl.load_policy(saved.models)
    seen = np.random.default_rng(0).normal(size=(30, 2, 2)) * 3
    first, *others = ([policy.act(obs).discrete.tolist() for obs in seen] for policy in policies)
    assert others == [first, first]
    with pytest.raises(marl.MarlError, match="save_model=False"):
        marl.evaluate(unsaved)


def test_the_process_is_left_as_it_was():
    def state():
        return (
            [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
            (sys.stdout, sys.stderr, list(logging.root.handlers), SETTINGS.CAPTURE_MODE),
            (torch.get_num_threads(), torch.get_rng_state().tolist(), random.getstate()),
            np.random.get_state()[1].tolist(),  # noqa: NPY002
        )

    before = state()
    train(n_threads=2, t_max=0)
    with pytest.raises(ZeroDivisionError):
        train(callbacks=[lambda run: 1 / 0])
    assert state() == before


def test_threads_and_nested_calls_change_no_result():
    class Nesting(marl.Callback):
        def on_save(self, run, path):
            marl.evaluate(path)
            train(t_max=0, seed=9).policy.act(np.zeros((2, 2)))

    noisy = partial(train, agent=Noisy, t_max=100)
    alone = [weights(noisy(seed=seed).models) for seed in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        calls = pool.submit(noisy, seed=1, callbacks=[Nesting()]), pool.submit(noisy, seed=2)
        assert [weights(call.result().models) for call in calls] == alone
    assert alone[0] != alone[1]


def test_a_redefined_class_is_not_taken_for_the_old_one(capsys):
    old, new = train(env=paying(1), t_max=10), train(env=paying(2), t_max=10)
    assert old.config["env"] == new.config["env"] == "<python>:Cell"
    assert [marl.evaluate(run.models)["test_return_mean"] for run in (old, new)] == [1, 2]
    assert marl.evaluate(old, env=paying(3))["test_return_mean"] == 3
    assert main(["show", "1"]) == 0
    assert "Cell" in capsys.readouterr().out


def test_a_checkpoint_from_elsewhere_asks_for_its_classes(tmp_path):
    class Local(RNNAgent):
        pass

    parts = {"env": lambda length: Rendezvous(Rendezvous.Settings(length)), "agent": Local}
    whole = train(**parts, env_args={"length": 4})
    moved = train(**parts, env_args={"length": 4}, t_max=100).models.rename(tmp_path / "moved")
    with pytest.raises(marl.MarlError, match=r"'env'.*'lambda' was defined.*Pass it again"):
        marl.evaluate(moved, agent=Local)
    with pytest.raises(marl.MarlError, match=r"'agent'.*'Local' was defined"):
        marl.load_policy(moved)
    assert marl.load_policy(moved, agent=Local).spec == Rendezvous.spec
    resumed = marl.train(checkpoint_path=moved, t_max=200, **parts)
    assert weights(resumed.models) == weights(whole.models)


def test_functions_and_other_libraries_classes_go_through_the_adapters():
    run = train(env=CartPoleEnv, env_args={"time_limit": 3, "sutton_barto_reward": True}, t_max=9)
    assert (run.metrics["test_ep_length_mean"], run.metrics["test_return_mean"]) == (3, 0)
    assert main(["with", f"checkpoint_path={run.models}", "evaluate=True"]) == 0

    spread = pytest.importorskip("mpe2.simple_spread_v4").parallel_env
    run = train(env=partial(spread, N=2), env_args={"max_cycles": 4}, t_max=9)
    assert (run.policy.spec.n_agents, run.metrics["test_ep_length_mean"]) == (2, 4)
    assert run.config["env"].endswith("(N=2)")


SCRIPT = f"""
import sys, types
import marl

# As a module that is loaded from a path, which no other process can import.
sys.modules["loaded"] = loaded = types.ModuleType("loaded")
exec("from examples.own_env import *\\nclass Base(Rendezvous): pass", vars(loaded))

class Mine(loaded.Base):
    def __init__(self):
        super().__init__()

for runner in "episode", "parallel":
    marl.train("vdn", Mine, runner=runner, n_workers=1, **{QUICK})
"""


def test_a_script_with_no_guard_can_use_workers(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, encoding="utf-8")
    subprocess.run([sys.executable, "script.py"], check=True, timeout=300)
    here, there = tmp_path.glob("results/models/*")
    assert weights(here) == weights(there)


NOTEBOOK = """
class Plain(torch.nn.Linear):
    def __init__(self, n_inputs, args):
        super().__init__(n_inputs, args.n_actions)
        self.scale = args.scale

    def init_hidden(self):
        return torch.zeros(1, 1)

    def forward(self, x, hidden):
        return super().forward(x) * self.scale, hidden
"""


def test_an_agent_written_for_pymarl_gets_its_keys_though_it_has_no_source():
    cell = {"__name__": "notebook", "torch": torch}
    exec(NOTEBOOK, cell)
    assert train(agent=cell["Plain"], scale=2, t_max=10).config["scale"] == 2


@pytest.mark.parametrize("hook", ["on_step", "on_test", "on_save"])
def test_a_stopped_run_ends_there_and_resumes_exactly(hook):
    events = []

    def note(name, self, run, *given):
        events.append((name, run.t_env))
        if name == hook and run.t_env >= 50:
            run.stop()

    hooks = ("on_start", "on_step", "on_test", "on_save", "on_end")
    members = {name: lambda *given, name=name: note(name, *given) for name in hooks}
    run = train(callbacks=[type("All", (marl.Callback,), members)()], save_model_interval=50)
    last = next(step for name, step in events if name == hook and step >= 50)
    assert run.stopped and run.t_env == last < 200
    assert events[:3] == [("on_start", 0), ("on_test", 0), ("on_save", 0)]
    assert events[-2:] == [("on_save", last), ("on_end", last)]
    assert events.count(("on_test", last)) == 1
    assert (record(1)["status"], record(1, "info.json")["stopped_at"]) == ("COMPLETED", last)
    assert weights(marl.train(checkpoint_path=run).models) == weights(train().models)


def test_a_callbacks_error_costs_no_training(tmp_path):
    def on_test(run, statistics):
        assert isinstance(run.learner, marl.QLearner)
        if run.t_env:
            raise LookupError(run.t_env)

    with pytest.raises(LookupError) as raised:
        train(callbacks=[on_test])
    assert record(1)["status"] == "FAILED"
    (saved,) = tmp_path.glob(f"results/models/*/{raised.value.args[0]}")

    def on_start(run):
        run.stop()

    assert marl.train(checkpoint_path=saved, callbacks=[on_start]).t_env == raised.value.args[0]


class Misspelt(marl.Callback):
    def on_tests(self, run, statistics): ...


class Short(marl.Callback):
    def on_save(self, run): ...


ONE = Rendezvous()
LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"t_maks": 5}, "Unknown key 't_maks', set in the call. Did you mean 't_max'?"),
        ({"lr": -1}, "Can't use 'lr', set in the call"),
        ({"env_args": {"lenght": 5}}, "Did you mean 'env_args.length'?"),
        ({"env_args": {"length": print}}, "can't record"),
        ({"env": lambda: Rendezvous(), "env_args": {"size": 5}}, "argument 'size'"),
        ({"env": ONE}, "give its class or a function"),
        ({"env": lambda: ONE}, "a new environment each time"),
        ({"env": lambda: 3}, "must make a marl.TeamEnv"),
        ({"env": lambda: LOCK, "runner": "parallel"}, "can't be sent to another process"),
        ({"learner": Noisy}, "must be a subclass of marl.Learner"),
        ({"mixer": lambda: 3}, "must be a class"),
        ({"callbacks": [Misspelt()]}, "on_tests would never be called. Did you mean 'on_test'?"),
        ({"callbacks": [Short()]}, "on_save(run, path)"),
        ({"callbacks": [Short]}, "Give an instance"),
        ({"callbacks": [marl.Callback()]}, "has none of"),
        ({"callbacks": [lambda run: False]}, "call run.stop()"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(marl.MarlError, match=re.escape(message)):
        train(**settings)


def test_the_examples_in_the_manual_run():
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    names = {"__name__": "__main__"}
    for source in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(source, names)
    assert names["longer"].t_env >= 600
    assert names["run"].stopped
