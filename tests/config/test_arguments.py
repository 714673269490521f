"""An environment's arguments reach it unchanged, and no input crashes the settings parser."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sacred.config.utils import normalize_or_die

from marl.config import resolve, resolve_env
from marl.config.reader import Reader
from marl.config.resolve import resolve_layer
from marl.config.run import EnvChoice
from marl.config.sources import from_assignments, from_values, nest
from marl.core.errors import ConfigError
from marl.sweeps.trial import TrialFolder

GYM = ["env=gym", "env_args.key=Some-v0"]
SEEDED = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="mine.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def read(*words):
    """The arguments, and their record."""
    reader = Reader(from_assignments([*GYM, *words]))
    return reader.read(EnvChoice).env.settings.kwargs, nest(reader.values.items())


def test_a_files_arguments_are_pyyamls_also_after_every_kind_of_record():
    text = """{fog: no, wind: off, bare: none, table: {1: a, '1': b, 0.5: {}, on: [{~: x}]},
        a.b: {c.d: 1, $e: 2, f=g: 3}, "<<": {x: 1}, empty: {}, far: .inf, mask: 0x1F, code: 089,
        day: 2020-01-02, said: !!str 5, real: !!float 1, face: "😀\\x85", blank: ''}"""
    expected = yaml.safe_load(text)
    config = resolve(["config=qmix", *GYM, write(f"env_args:\n  kwargs: {text}")])
    assert "passed on as the text 'none'" in config.notices[0]
    trial = TrialFolder(Path("trial"))
    trial.write_settings(config.values)
    manifest = json.loads(json.dumps(config.values))
    for again in (
        config,
        resolve([write(json.dumps(normalize_or_die(config.values)), "config.json")]),
        resolve([f"config={trial.settings}", f"env={trial.settings}"]),
        resolve_layer(from_values({"checkpoint_path": "saved"}, "here"), lambda _: manifest),
    ):
        assert repr(again.settings.env.settings.kwargs) == repr(expected)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("table.1=b", {1: "b", 2: 5e-4}),
        ("table.x=None", {1: "a", 2: 5e-4, "x": None}),
        ("table={3: [1, no]}", {3: [1, "no"]}),
    ],
)
def test_the_command_line_reaches_into_a_files_table(word, expected):
    file = write("env_args: {kwargs: {table: {1: a, 2: 5e-4}}}")
    assert read(file, f"env_args.kwargs.{word}")[0] == {"table": expected}


def test_sacreds_own_record_keeps_its_keys_and_infinity():
    record = '{"env_args": {"kwargs": {"table": {"json://1": Infinity, "a": "\\ud83d\\ude00"}}}}'
    assert read(write(record, "config.json"))[0] == {"table": {1: float("inf"), "a": "😀"}}


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.dates()
    | st.text(max_size=4)
    | st.sampled_from(["no", "none", "1", "<<", "a.b", "%2E", "=", "$a", "py/id", "(1)", "\ud800"])
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(SCALARS, inner, max_size=3),
    max_leaves=6,
)


@settings(SEEDED, max_examples=80)
@given(VALUES, st.booleans())
def test_any_value_that_pyyaml_writes_is_read_as_it_reads_it(value, inline):
    document = {"env_args": {"kwargs": {"x": value}}}
    text = yaml.safe_dump(document, default_flow_style=inline, sort_keys=False)
    kwargs, record = read(write(text))
    assert repr(kwargs) == repr(yaml.safe_load(text)["env_args"]["kwargs"])
    saved = write(json.dumps(normalize_or_die(record), allow_nan=False), "config.json")
    assert repr(read(saved)[0]) == repr(kwargs)


PIECES = st.sampled_from(
    [
        *"[]{}(),:.'\"~#|-?= \n\t\0",
        *(": ", "\n  ", "a", "1", "no", "<<: ", "&a ", "*a", "1e999", "0x", "0b_", "2020-13-45"),
        *("!!int ", "!!bool ", "!!timestamp ", "!!set ", "!x ", "!yaml ", "json://", "%", "\\U9"),
    ]
)
TEXTS = st.lists(PIECES, max_size=7).map("".join)


def accepted_or_refused(*words):
    try:
        _, record = read(*words)
    except ConfigError as error:
        assert str(error)
    else:
        assert json.loads(json.dumps(record, allow_nan=False)) == normalize_or_die(record)


@settings(SEEDED, max_examples=150)
@given(st.sampled_from(["", "env_args: ", "env_args.kwargs: ", "env_args.kwargs.x:\n  "]), TEXTS)
@example("env_args.kwargs.x: ", '"\\UFFFFFFFF"')
@example("env_args.kwargs.x: ", "0x" + "F" * 9000)
@example("env_args.kwargs.x: ", "'!yaml \"'")
def test_any_file_is_accepted_or_refused(start, text):
    accepted_or_refused(write(start + text))


@settings(SEEDED, max_examples=150)
@given(st.sampled_from(["", "env_args=", "env_args.kwargs=", "env_args.kwargs.x="]), TEXTS)
@example("env_args.kwargs.x=", "(" * 2000 + ")" * 2000)
@example("env_args.kwargs", ".a" * 5000 + "=1")
@example("", "~nobody/\0.yaml")
def test_any_word_is_accepted_or_refused(start, text):
    accepted_or_refused(start + text)


@pytest.mark.parametrize("name", ["~nobody/x.yaml", "x" * 5000, "\0"], ids=range(3))
def test_an_impossible_file_name_is_refused(name):
    with pytest.raises(ConfigError, match="nor a file"):
        resolve_env([f"env={name}"])


def test_aliases_cant_multiply_a_long_text():
    with pytest.raises(ConfigError, match="characters"):
        read(write(f"env_args.kwargs.x: [&a {'x' * 5000}{', *a' * 500}]"))
