import re
from functools import partial

import pytest

from marl.cli import main
from marl.config import resolve_env
from marl.envs.factory import make_env
from tests.unity.support import hosting, pressing_play


def check(capsys, *words):
    code = main(["check-env", "--seconds", "0.05", "with", *words])
    return code, "".join(capsys.readouterr())


def test_a_sound_environment_is_described(capsys):
    code, text = check(capsys, "env=gymma", "env_args.key=CartPole-v1", "env_args.frame_stack=2")
    assert code == 0 and text.startswith("CartPole-v1: 1 agent, obs 8, 2 discrete actions\n")
    assert re.search(r"\d steps/s", text) and text.endswith("No faults found.\n")


def test_the_example_is_sound(capsys):
    assert check(capsys, "env=examples.own_env:Rendezvous", "env_args.length=4")[0] == 0


def test_a_scene_in_the_editor_is_checked_and_not_blamed_for_ignoring_seeds(capsys):
    with pressing_play(hosting(partial(make_env, resolve_env(["env=skirmish"])))):
        code, text = check(capsys, "env=unity", "env_args.editor=True", "env_args.port=0")
    assert code == 0 and "unity-editor: 3 agents, obs 33" in text and "seeds" not in text


def test_a_fault_is_printed_and_fails(capsys):
    code, text = check(capsys, "env=tests.envs.test_check:NanReward")
    assert code == 1 and "Fault: 'team_reward' holds NaN" in text and "No faults" not in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Choose an environment"),
        (["env=gym"], "env_args.key.*name a task"),
        (["env=gym", "env_args.key=CartPole-v1", "env_args.action_repeat=0"], "action_repeat"),
    ],
)
def test_a_wrong_command_is_an_error(capsys, words, message):
    code, text = check(capsys, *words)
    assert code == 1 and re.search(f"Error: .*{message}", text)


@pytest.mark.parametrize("name", ["gym", "pettingzoo", "pymarl", "vmas"])
def test_presets_take_a_key_and_arguments(name):
    part = resolve_env([f"env={name}", "env_args.key=some.task", "env_args.kwargs.n=3"])
    assert (part.name, part.settings.task(), part.settings.kwargs) == (name, "some.task", {"n": 3})


def test_smacv2_takes_a_nested_capability_config(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text(
        "extends: sc2v2\nenv_args:\n  capability_config:\n    team_gen:\n      weights: [1, 0, 0]",
        encoding="utf-8",
    )
    part = resolve_env([f"env={file}", "env_args.capability_config.start_positions.p=1.0"])
    assert part.settings.capability_config == {
        "team_gen": {"weights": [1, 0, 0]},
        "start_positions": {"p": 1.0},
    }
