import marl.results
from tests.results.written import write_run, write_sweep


def test_load_has_a_row_for_each_run_and_a_column_for_each_setting(tmp_path):
    write_run(tmp_path, (0, 7, 2), env_args={"size": 8})
    write_run(tmp_path, (), status="FAILED")
    frame = marl.results.load(tmp_path)
    first = frame.loc[0, ["id", "steps", "latest", "best", "lr", "env_args.size"]]
    assert first.tolist() == ["1", 200, 2, 7, 5e-4, 8]
    assert frame.status.tolist() == ["completed", "failed"] and frame.best.isna()[1]
    assert frame.started.dt.year.tolist() == [2024, 2024]


def test_load_curves_is_ready_for_groupby(tmp_path):
    write_sweep(tmp_path)
    frame = marl.results.load_curves(str(tmp_path))
    assert frame.groupby(["task", "method", "step"]).value.mean()["race", "qmix", 200] == 50
    assert set(marl.results.load_curves(tmp_path, None).metric) == {"loss", "test_return_mean"}


def test_an_empty_folder_gives_empty_frames(tmp_path):
    assert marl.results.load(tmp_path).best.empty
    assert marl.results.load_curves(tmp_path).value.empty
