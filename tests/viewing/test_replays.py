import pytest

from tests.running import Run
from tests.viewing.screen import CLOCK, gif_frames, ticks

WORDS = f"config=iql {CLOCK} batch_size_run=2 test_nepisode=4 t_max=24 test_interval=12"


def replays(folder, run):
    files = (folder / "replays" / run.models.name).iterdir()
    return {file.name: ticks(gif_frames(file)) for file in files}


@pytest.mark.parametrize("more", ["env_args.action_repeat=1", "runner=parallel n_workers=1"])
def test_each_test_leaves_its_first_slots_episodes_and_the_run_is_the_same(tmp_path, more):
    run = Run(f"{WORDS} {more} save_replay=True", tmp_path)
    names = [f"{t_env}_{n}.gif" for t_env in (0, 12, 24) for n in (0, 1)]
    assert replays(tmp_path, run) == {name: list(range(7)) for name in names}
    assert run.curves == Run(WORDS, tmp_path).curves


def test_an_evaluation_records_every_frame_under_action_repeat(tmp_path):
    trained = Run(f"{WORDS} env_args.action_repeat=4 t_max=0", tmp_path).models
    words = f"checkpoint_path={trained} evaluate=True save_replay=True batch_size_run=1"
    recorded = replays(tmp_path, Run(words, tmp_path))
    assert recorded == {f"0_{n}.gif": list(range(7)) for n in range(4)}


def test_an_environment_without_pictures_is_named_once(tmp_path, caplog):
    Run(f"{WORDS} env_args.draws=False save_replay=True", tmp_path)
    assert caplog.text.count("records nothing") == 1 and not (tmp_path / "replays").exists()
