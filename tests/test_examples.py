"""A mixer and a learner from outside the package train through the ordinary loop."""

from tests.learners.test_learning import SOLVED, recipe
from tests.running import CUE, Run


def test_own_mixer_learns_and_its_key_and_its_loss_count(tmp_path):
    words = f"config=vdn {CUE} {recipe('vdn', 100, 1)} mixer=examples.own_mixer:SharesMixer"
    latest = Run(f"{words} evenness=0.1", tmp_path).latest
    assert latest["test_return_mean"] > SOLVED and latest["uneven_loss"] > 0


def test_own_learner_learns_and_resumes(tmp_path):
    words = f"config=ia2c {CUE} {recipe('ia2c', 100, 1)} learner=examples.own_learner:Reinforce"
    run = Run(f"{words} save_model=True", tmp_path)
    assert run.curves["test_return_mean"][0][1] < 0.7
    resumed = Run(f"checkpoint_path={run.models} t_max=3300", tmp_path)
    assert resumed.latest["test_return_mean"] > SOLVED
