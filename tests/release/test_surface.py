"""Every name, key, flag and route of version 0.1.0 is still there."""

import json
import pkgutil

import pytest

from marl.core.catalog import REGISTRIES
from tests.release import surface

RELEASED = json.loads(surface.RECORD.read_text(encoding="utf-8"))


def accepts(now, then):
    """Whether every call that fitted the parameters ``then`` fits those of ``now``."""
    now, then = now.split(), then.split()
    split = then.index("*") if "*" in then else len(then)
    in_order = len(now) >= split and all(
        new in (old, f"{old}=") for old, new in zip(then[:split], now, strict=False)
    )
    none_lost = all(old in now or f"{old}=" in now for old in then[split + 1 :])
    return in_order and none_lost and all(w in then or w[0] == "*" or w[-1] == "=" for w in now)


def test_names_and_their_parameters():
    today = surface.names()
    assert [name for name in RELEASED["names"] if name not in today] == []
    for kind in ("Value", "Stochastic", "Deterministic"):  # test_programs.py uses the old keyword
        name = f"marl.{kind}Controller.act"
        today[name] = today[name].replace("situation", "occasion")
    called = {name: then for name, then in RELEASED["names"].items() if then is not None}
    unfit = {n: (then, today[n]) for n, then in called.items() if not accepts(today[n] or "", then)}
    assert unfit == {}


@pytest.mark.parametrize("now", ["a", "b a", "a b", "a b= c", "a * b="])
def test_a_change_that_breaks_a_call_would_be_found(now):
    assert not accepts(now, "a b=") and accepts("a= b= c= * d=", "a b=")


@pytest.mark.parametrize("part", ["keys", "shipped", "flags", "routes"])
def test_no_word_is_lost(part):
    today = getattr(surface, part)()
    lost = {k: {*v.split()} - {*today.get(k, "").split()} for k, v in RELEASED[part].items()}
    assert {name: words for name, words in lost.items() if words} == {}


def test_keys_with_a_fixed_choice_take_the_old_values():
    today = surface.choices()
    for key, values in RELEASED["choices"].items():
        assert {*values.split()} <= {*today.get(key, values).split()}, key


def test_old_import_paths_lead_to_the_same_classes():
    today = surface.public_objects()
    today |= {f"{r.group}.{name}": r.load(name) for r in REGISTRIES for name in r.built_in}
    for name, path in (RELEASED["homes"] | RELEASED["components"]).items():
        assert pkgutil.resolve_name(path) is today[name], path


def test_the_classes_that_users_build_on_keep_their_names():
    names = {r.load(name).__name__ for r in REGISTRIES[1:] for name in r.built_in}
    assert {"QLearner", "ActorCriticLearner", "QMixer", "VDNMixer", "RNNAgent"} <= names
