import re
from unittest.mock import Mock

import pytest

from marl.runners import cluster
from tests.runners.cluster import isolated, losing_and_gaining_a_node, on_this_machine


@pytest.mark.parametrize("address", [None, "local"])
def test_a_new_cluster_has_no_dashboard_however_it_is_asked_for(address, monkeypatch):
    ray = Mock(is_initialized=lambda: False)
    monkeypatch.setattr(cluster, "require", lambda *_: ray)
    with cluster.connected(address):
        assert ray.init.call_args.kwargs["include_dashboard"] is False


@pytest.mark.services
def test_by_default_ray_starts_here_on_loopback_with_no_dashboard_and_dies_with_the_learner(
    tmp_path,
):
    result, _ = isolated(on_this_machine, tmp_path)
    assert result["listening"] and set(result["listening"]) <= {"127.0.0.1", "::ffff:127.0.0.1"}
    assert any("gcs_server" in command for command in result["commands"])
    assert not any("dashboard.py" in command for command in result["commands"])


@pytest.mark.services
def test_a_cluster_trains_loses_a_node_gains_one_and_finishes(tmp_path):
    result, printed = isolated(losing_and_gaining_a_node, tmp_path)
    assert {"head", "first", "second"} <= set(result["hosts"]) and result["both_play"]
    assert re.search(r"Ray lost actor \d on first", printed) and result["restarts"] >= 1
    assert result["test_return_mean"] > 0.9
