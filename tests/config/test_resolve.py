"""Configuration as people type and save it."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl.config import presets, resolve
from marl.config.sources import MAX_BYTES
from marl.core.errors import ConfigError
from tests.running import PRESETS, configure

BASE = "config=qmix env=matrix seed=1"


def values(words=""):
    return configure(f"{BASE} {words}").values


def refusal(words):
    with pytest.raises(ConfigError) as caught:
        configure(f"{BASE} {words}")
    return str(caught.value)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text, encoding="utf-8"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode(encoding))
        return name

    return write


def test_merge_order(write):
    write("env.yaml", "env: matrix\nlr: 1\ngamma: 0.1\nt_max: 1\n")
    write("alg.yaml", "lr: 2\ngamma: 0.2\n")
    found = values("config=alg.yaml env=env.yaml lr=3")
    assert [found[key] for key in ("t_max", "gamma", "lr", "batch_size")] == [1, 0.2, 3, 32]
    assert found["name"] == "alg"


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_resolves_to_values_that_resolve_to_themselves(name, write):
    first = configure(f"config={name}_ns env=skirmish")
    assert not first.values["share_parameters"] and first.values["name"] == f"{name}_ns"
    again = configure(write("config.json", json.dumps(first.values)))
    assert (again.values, again.settings) == (first.values, first.settings)


@pytest.mark.parametrize(
    ("typed", "key", "expected"),
    [
        ("lr=5e-4", "lr", 0.0005),
        ("t_max=2e6", "t_max", 2_000_000),
        ("t_max=1_000_000", "t_max", 1_000_000),
        ("use_rnn=false", "use_rnn", False),
        ("use_rnn=true", "use_rnn", True),
        ("standardise_rewards=True", "standardise_rewards", True),
        ("mixer=None", "mixer", None),
        ("mixer=~", "mixer", None),
        ("label=no", "label", "no"),
        ("label=007", "label", "007"),
        ("label=a=b", "label", "a=b"),
        ("optimizer=RMSprop", "optimizer", "rmsprop"),
        ("config=ddpg updates_per_episode=8", "updates_per_step", None),
        ("config=VDN", "mixer", "vdn"),
        ("config=vdn.yaml", "mixer", "vdn"),
        ("local_results_path=~/runs", "local_results_path", str(Path.home() / "runs")),
        ("'env_args={game: climbing}'", "env_args", {"game": "climbing"}),
    ],
)
def test_values_as_typed(typed, key, expected):
    found = values(typed)[key]
    if isinstance(expected, dict):
        found = {name: found[name] for name in expected}
    assert found == expected and type(found) is type(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_saved(write, encoding, newline):
    text = "# 설정\nextends: qmix\nname: qmix\nlr: 5e-4\nseed: 3\nlabel: 실험\nenv_args:\n"
    write("내 설정/my alg.yaml", text.replace("\n", newline), encoding)
    from_file = configure("env=matrix 'config=내 설정/my alg.yaml'").values
    assert from_file == values("lr=0.0005 seed=3 label=실험")


def test_a_file_may_be_named_from_the_home_folder(write, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    write("home/mine.yaml", "lr: 3\n")
    assert values("config=~/mine.yaml")["lr"] == 3


def test_a_file_in_a_legacy_encoding_is_named(write):
    assert "Save it as UTF-8" in refusal(f"config={write('old.yaml', 'label: 실험', 'cp949')}")


def test_merged_keys_yield_to_the_files_own_and_to_earlier_ones(write):
    text = "lr: 0.1\n<<: [{lr: 0.2, gamma: 0.3}, {gamma: 0.4, <<: {td_lambda: 0.5}}]\n"
    given = values(f"config={write('merged.yaml', text)}")
    assert (given["lr"], given["gamma"], given["td_lambda"]) == (0.1, 0.3, 0.5)
    text = "<<: {env_args: {game: penalty}, env_args.game: penalty}\nenv_args: {game: climbing}\n"
    assert values(f"config={write('nested.yaml', text)}")["env_args"]["game"] == "climbing"


def test_an_empty_file_is_the_defaults(write):
    assert values(f"config={write('empty.yaml', '')}")["learner"] == "q_learner"


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("gama=0.9", ["'gama'", "command line", "Did you mean 'gamma'?"]),
        ("game=climbing", ["Did you mean 'env_args.game'?"]),
        ("env_args.gam=climbing", ["Did you mean 'env_args.game'?"]),
        ("env=gym env_args.kye=CartPole-v1", ["Did you mean 'env_args.key'?"]),
        ("env_args.game=climing", ["'env_args.game'", "Did you mean 'climbing'?"]),
        ("lr=fast", ["'lr'", "command line", "expected a number, not 'fast'"]),
        ("lr=nan", ["expected a number"]),
        ("t_max=1.5", ["expected a whole number"]),
        ("gamma=9.9", ["'gamma'", "at most 1, not 9.9"]),
        ("batch_size=64 buffer_size=50", ["batch_size (64) can't be above buffer_size (50)"]),
        ("buffer_size=5", ["Can't use 'buffer_size', set on the command line"]),
        ("evaluate=True", ["'evaluate'", "checkpoint_path"]),
        ("mixer=qmx", ["'mixer'", "Did you mean 'qmix'?"]),
        ("mixer=no.such:Thing", ["can't import 'no.such'"]),
        ("mixer=os:getcwd", ["must be a class"]),
        ("mixer=marl:RNNAgent", ["'mixer'", "subclass of marl.Mixer"]),
        ("mixer=marl.nets.critics.value:CentralCritic", ["'mixer'", "subclass of marl.Mixer"]),
        ("mixer=fractions:Fraction", ["'mixer'", "subclass of marl.Mixer"]),
        ("mixer=marl:Mixer", ["'mixer'", "Mixer must define forward"]),
        ("agent=marl:QMixer", ["'agent'", "subclass of marl.Agent"]),
        ("mac=marl:QMixer", ["'mac'", "subclass of marl.controllers.base.Controller"]),
        ("runner=marl:QMixer", ["'runner'", "subclass of marl.runners.base.Runner"]),
        ("action_selector=marl:QMixer", ["'action_selector'", "selectors.Selector"]),
        ("feed=marl:QLearner", ["'feed'", "subclass of marl.Feed"]),
        ("reward_bonus=torch.nn:Linear", ["'reward_bonus'", "subclass of marl.RewardBonus"]),
        ("config=qmx", ["Did you mean 'qmix'?"]),
        ("env=unty", ["Did you mean 'unity'?"]),
        ("common_reward=False", ["'common_reward'", "needs a common reward"]),
        ("mac=stochastic_mac", ["'mac'", "needs a ValueController"]),
        ("config=ddpg critic_warm_start=True prefill_steps=0", ["prefill_steps"]),
        ("mac=rode_mac", ["'mac'", "can't train it"]),
        ("lr = 1", ["key=value"]),
    ],
)
def test_a_mistake_is_named(typed, words):
    message = refusal(typed)
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lr: 1\nbatch_sise: 2\n", ["bad.yaml, line 2", "Did you mean 'batch_size'?"]),
        ("lr: 1\n\nlr: 2\n", ["'lr' twice", "lines 1 and 3"]),
        ("env_args:\n\tgame: climbing\n", ["line 2", "tabs"]),
        ("lr: [1, 2]\n", ["line 1", "expected a number"]),
        ("lr=1\n", ["key: value"]),
        ("extends: ./bad.yaml\n", ["extends itself"]),
        ("label: !!python/object/apply:os.getcwd []\n", ["expected text"]),
        ("#" * (MAX_BYTES + 1), ["larger than"]),
        ("lr: " + "[" * 40_000, ["deeper than"]),
        ("lr: &loop [*loop]\n", ["deeper than"]),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            ["more than"],
        ),
        ("lr: 1\n<<: qmix\n", ["line 2", "'<<' must be given keys"]),
        ("env_args: &loop {<<: *loop}\n", ["deeper than"]),
        (
            "a0: &a0 {x: 1}\n"
            + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12)),
            ["more than"],
        ),
    ],
    ids=range(14),
)
def test_a_bad_file_is_named(write, text, words):
    message = refusal(f"config={write('bad.yaml', text)}")
    assert all(word in message for word in words), message


def test_a_key_of_another_component_earns_a_notice_and_is_left_out():
    config = configure(f"{BASE} eps_clip=0.1")
    assert config.notices == ("'eps_clip', set on the command line, has no effect in this run.",)
    assert "eps_clip" not in config.values


def test_tuned_settings_are_announced_and_yield_to_the_user(write):
    tuned = presets.tuned("unity-stand-in-3m", "qmix")
    config = configure("config=qmix env=unity t_max=7")
    assert config.values["td_lambda"] == float(tuned["td_lambda"].value) > 0
    assert config.values["t_max"] == 7
    assert "td_lambda=" in config.notices[0] and "t_max" not in config.notices[0]
    write("build.yaml", "extends: unity\nenv_args: {path: stand-in-3m}")
    for words in ("env=build.yaml", "env=unity env_args.path=stand-in-3m"):
        assert configure(f"config=qmix {words}").values["td_lambda"] == 0


@pytest.mark.parametrize("preset", ["qmix", "qmix_ns", "mappo"])
@pytest.mark.parametrize("env", ["spread", "game.yaml", "game.yaml env=spread"])
def test_a_file_that_extends_a_preset_has_its_tuned_settings(write, preset, env):
    write("base.yaml", f"extends: {preset}\ngamma: 0.5")
    write("mine.yaml", f"extends: base.yaml\nname: {preset}\nlr: 0.25")
    write("game.yaml", "extends: spread\nt_max: 7")
    mine = configure(f"config=mine.yaml env={env} seed=1")
    typed = "" if env == "spread" else "t_max=7"
    plain = configure(f"config={preset} env=spread seed=1 gamma=0.5 lr=0.25 {typed}")
    assert (mine.values, mine.notices) == (plain.values, plain.notices)
    assert mine.notices[0].startswith("Tuned for") and mine.values["td_lambda"] > 0


@pytest.mark.parametrize("preset", ["qmix", "mappo", "maddpg"])
def test_naming_that_file_again_on_a_resume_keeps_them(write, preset):
    words = ["config=" + write("mine.yaml", f"extends: {preset}"), "env=spread"]
    trained = resolve(words).values
    resumed = resolve([*words, "checkpoint_path=x"], lambda _: trained).values
    assert resumed == trained | {"checkpoint_path": str(Path("x").resolve())}


def test_every_tuned_file_names_presets_and_keys_that_exist():
    for path in presets.shipped("tuned").glob("*.yaml"):
        for key, entry in presets.from_file(path).items():
            name, _, key = key.partition(".")
            assert not configure(f"config={name} env=matrix {key}={entry.value}").notices


def test_a_time_scale_may_be_set_with_or_without_its_prefix():
    found = values(
        "env=unity env_args.test_time_scale=3 test_time_scale=2 env_args.learning_time_scale=9"
    )
    assert (found["env_args"]["test_time_scale"], found["env_args"]["learning_time_scale"]) == (
        2,
        9,
    )


def test_a_builds_arguments_split_as_in_a_shell_but_keep_backslashes():
    words = ["config=qmix", "env=unity", "env_args.path=game", r'env_args.args=-map "C:\My Maps" 2']
    assert resolve(words).values["env_args"]["args"] == ["-map", r"C:\My Maps", "2"]


def test_a_component_can_come_from_an_entry_point(write, tmp_path, monkeypatch):
    write("plugin-1.dist-info/METADATA", "Name: plugin\nVersion: 1\n")
    write("plugin-1.dist-info/entry_points.txt", "[marl.environments]\ncue = tests.tasks:Cue\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert values("env=cue env_args.delay=4")["env_args"]["delay"] == 4


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.sampled_from(
        [
            "lr",
            "t_max",
            "label",
            "use_rnn",
            "load_step",
            "env_args",
            "env_parameters.g",
            "window",
            "local_results_path",
        ]
    ),
    st.text(max_size=12) | st.text("0123456789e._-{}[]:,'~ ", max_size=8),
)
def test_any_text_is_accepted_or_refused_but_never_crashes(key, text):
    try:
        config = resolve([*BASE.split(), f"{key}={text}"])
    except ConfigError as error:
        assert str(error)
    else:
        assert json.loads(json.dumps(config.values, allow_nan=False)) == config.values


class Greedy:
    def select(self, values, available, situation):
        return values.argmax(-1)


def test_a_part_with_the_right_methods_needs_no_base_class():
    config = resolve(["config=qmix", "env=two_step", f"action_selector={__name__}:Greedy"])
    assert config.settings.mac.settings.action_selector.factory is Greedy
