"""Every later version must open ``format2``: self-play of IPPO against IQL, after 3,000 steps.

Never make these files again. If a change breaks a test here, teach the loader the old layout.
"""

import shutil
from pathlib import Path

import pytest

import marl
from tests.league.games import answers


@pytest.fixture
def models(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format2"), tmp_path / "models")


def test_a_behaviour_loads_alone(models):
    assert answers(marl.load_policy(models / "Right_Hand"), offset=1) == 4


def test_it_resumes_with_its_ratings_and_its_buffer(models, tmp_path, capsys):
    run = marl.train(checkpoint_path=models, t_max=3008, local_results_path=tmp_path)
    assert "starts empty" not in capsys.readouterr().out
    # Eight more steps end at most eight matches, and each moves a rating by less than 1.
    assert run.metrics["Left/elo"] == pytest.approx(1147.3, abs=8)
    assert run.metrics["Right_Hand/elo"] == pytest.approx(1274.7, abs=8)
    assert run.metrics["Right_Hand/buffer_fill"] == 1 and run.metrics["updates"] >= 350
