import shlex

import pytest

from marl.config import resolve
from marl.config.sources import from_assignments, from_file
from marl.core.errors import ConfigError
from marl.sweeps.plan import plan
from marl.sweeps.search import Search
from tests.running import PRESETS, ROOT


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(words):
    search = Search()
    search.add(from_assignments(shlex.split(words)))
    return plan(search)


def folders(words):
    return [trial.folder.path for trial in planned(f"with.env=two_step {words}").trials]


def test_the_example():
    search = Search()
    search.add(from_file(ROOT / "examples" / "sweep.yaml"))
    trials = plan(search).trials
    assert [trial.index for trial in trials] == list(range(18))
    assert [(t.values["seed"], t.values["name"], t.values["lr"]) for t in trials] == [
        (seed, name, lr)
        for seed in (1, 2, 3)
        for name in ("iql", "vdn", "qmix")
        for lr in (5e-4, 2e-3)
    ]


def test_a_trial_is_its_settings_however_they_were_asked_for():
    (one,) = folders("with.config=vdn with.lr=0.001 with.seed=2")
    assert one in folders("grid.lr=1e-2,1e-3 grid.config=iql,VDN.yaml seeds=2")
    same = "with.config=vdn with.lr=1e-3 grid.seed=2"
    assert folders(f"{same} with.n_threads=2 with.use_cuda=False") == [one]
    for change in ("t_max=5", "label=again", "gamma=0.5"):
        assert folders(f"{same} with.{change}") != [one]


def test_a_key_without_effect_does_not_multiply_trials():
    result = planned("with.env=two_step grid.config=qmix,mappo grid.mixing_embed_dim=8,16")
    assert [trial.values["name"] for trial in result.trials] == ["qmix", "qmix", "mappo"]
    assert [trial.index for trial in result.trials] == [0, 1, 2]
    assert "has no effect" in result.notices[0] and result.notices[1].endswith("trials: 1.")


def test_a_fault_in_the_last_trial_is_found(tmp_path):
    with pytest.raises(ConfigError, match=r"(?s)Can't use 'lr'.*the trial lr=fast\. No trial"):
        folders("with.config=qmix grid.lr=1e-3,fast")
    assert not any(tmp_path.iterdir())


def test_a_name_can_not_lead_out_of_the_folder(tmp_path):
    (folder,) = folders("with.config=qmix with.name=../../up")
    assert folder.parent == tmp_path / "results" / "trials"


@pytest.mark.parametrize(
    "words",
    [
        f"with.env=two_step grid.config={','.join(PRESETS)}",
        "with.config=qmix grid.env=unity,skirmish,foraging,spread,warehouse,matrix",
        "with.config=qmix with.env=gym with.env_args.key=CartPole-v1 with.env_args.kwargs.a=\"'1'\""
        " with.env_args.kwargs.b=[1e-5,no] with.label='null: 한글 # 🙂' with.env_parameters.x=1e-9",
    ],
)
def test_the_settings_file_gives_back_what_was_checked(words):
    for trial in planned(words).trials:
        folder = trial.folder
        folder.write_settings(trial.values)
        again = resolve([f"config={folder.settings}", f"env={folder.settings}"])
        assert again.values == trial.values | {"local_results_path": str(folder.path)}
        assert not again.notices


def test_a_key_that_is_given_its_default_is_another_trial_than_one_left_to_the_scene():
    words = "with.config=qmix with.env=push"
    (left,), (given,) = planned(words).trials, planned(f"{words} with.lr=5e-4").trials
    assert left.values == given.values and left.folder != given.folder
    assert left.undecided - given.undecided == {"lr"}
