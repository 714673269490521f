"""What can be tested without the SMAC packages. Those that need one run where it is installed."""

import importlib
import importlib.util
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from google.protobuf import descriptor_pb2

from marl.core.errors import MarlError
from marl.envs.adapters.smac import most_reward, overlay, scenario
from marl.envs.check import check_env
from marl.envs.old_protobuf import rebuild_on_import
from tests.envs.playing import batch, play, team


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


@pytest.mark.parametrize(
    ("name", "source"), [("sc2", "smac,"), ("sc2v2", "smacv2,"), ("smaclite", "smaclite,")]
)
def test_a_missing_package_is_named_with_its_source(monkeypatch, name, source):
    monkeypatch.setitem(sys.modules, "pysc2.lib.features", None)
    monkeypatch.setitem(sys.modules, "smaclite", None)
    with pytest.raises(MarlError, match=rf"github\.com/[\w-]+/{source}"):
        team(name)


def test_a_capability_config_is_laid_over_its_scenario():
    map_name, standard = scenario("zerg_10_vs_11")
    config = overlay(standard, {"n_enemies": 12, "start_positions": {"p": 1.0}})
    assert (map_name, config["n_units"], config["n_enemies"]) == ("10gen_zerg", 10, 12)
    assert config["start_positions"] == {**standard["start_positions"], "p": 1.0}
    assert scenario("10gen_zerg") == scenario("zerg_5_vs_5") and scenario("3m") == ("3m", {})


def test_rewards_are_scaled_by_the_enemies_of_the_episode():
    stalker = SimpleNamespace(health_max=80, shield_max=80)
    zealot = SimpleNamespace(health_max=100, shield_max=50)
    game = SimpleNamespace(n_enemies=2, reward_death_value=10, reward_win=200, max_reward=999)
    game.enemies = {0: stalker, 1: zealot}
    assert most_reward(game) == 160 + 150 + 20 + 200


def test_old_generated_protobuf_code_is_rebuilt_from_its_schema(tmp_path, monkeypatch):
    field = {"name": "x", "number": 1, "label": "LABEL_OPTIONAL"}
    point = {"name": "Point", "field": [{**field, "type": "TYPE_INT32"}]}
    move = {"name": "Move", "field": [{**field, "type_name": ".oldproto.Point"}]}
    schemas = {
        "point": {"message_type": [point]},
        "move": {"message_type": [move], "dependency": ["oldproto/point.proto"]},
    }
    (tmp_path / "oldproto").mkdir()
    for stem, content in schemas.items():
        schema = descriptor_pb2.FileDescriptorProto(
            name=f"oldproto/{stem}.proto", package="oldproto", **content
        )
        literal = schema.SerializeToString().decode("latin1")
        source = f"DESCRIPTOR = FileDescriptor(serialized_pb=_b({literal!a}))"
        (tmp_path / "oldproto" / f"{stem}_pb2.py").write_text(source, encoding="ascii")
    monkeypatch.syspath_prepend(tmp_path)
    rebuild_on_import("oldproto")
    messages = importlib.import_module("oldproto.move_pb2")
    assert messages.Move(x={"x": 5}).SerializeToString() == b"\x0a\x02\x08\x05"


@needs("smaclite")
def test_smaclite_keeps_the_contract_as_units_die():
    with batch("smaclite", 2) as env:
        report = check_env(env, steps=70, seconds=np.inf)
        alive = np.concatenate([rows.view["alive"] for rows in play(env, 50)])
    assert not report.faults and report.info_keys == {"battle_won"}
    assert alive.all(-1).any() and not alive.all()


@needs("smacv2")
def test_smacv2_builds_its_scenario_and_draws_teams_by_seed(monkeypatch, tmp_path):
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    env = team("sc2v2", map_name="terran_10_vs_11", capability_config={"n_enemies": 12})
    assert env.spec.n_agents == 10 and env.spec.actions.branches == (18,)
    starts = [
        env.build(seed).env_key_to_distribution_map["start_positions"].generate()
        for seed in (1, 1, 2)
    ]
    first, again, other = (start["ally_start_positions"]["item"] for start in starts)
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    with pytest.raises(MarlError, match="StarCraft II did not start"):
        env.reset(0)
