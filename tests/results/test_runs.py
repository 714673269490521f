import json
import math
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from marl.core.errors import MarlError
from marl.results.files import read_json
from marl.results.listing import list_runs
from marl.results.runs import TEST_RETURN, find_runs
from tests.results.written import BEGAN, EPYMARL_RUN, dump, write_run


def only_run(folder):
    (run,) = find_runs([folder])
    return run


def values(run, name=TEST_RETURN):
    return [(point.step, point.value) for point in run.curves([name]).get(name, [])]


def test_runs_are_found_at_any_depth_once_and_in_order(tmp_path):
    for _ in range(10):
        write_run(tmp_path)
    write_run(tmp_path / "더 깊은 곳" / "old")
    (tmp_path / "sacred" / "_sources").mkdir()
    (tmp_path / "z_loop").symlink_to(tmp_path)
    (tmp_path / "z_itself").symlink_to(tmp_path / "z_itself")
    ids = [run.id for run in find_runs([tmp_path, tmp_path / "sacred"])]
    assert ids == [*map(str, range(1, 11)), "더 깊은 곳/old/1"]


def test_ids_stay_distinct(tmp_path):
    shutil.copytree(write_run(tmp_path), tmp_path / "1")
    assert [run.id for run in find_runs([tmp_path])] == ["1", "sacred/1"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(MarlError, match="nowhere does not exist"):
        find_runs([tmp_path / "nowhere"])


def test_a_real_epymarl_run():
    run = only_run(EPYMARL_RUN)
    assert (run.library, run.algorithm, run.status) == ("epymarl", "qmix", "completed")
    assert run.task == "Foraging-5x5-2p-1f-v3"
    assert run.token.startswith("qmix_seed1_lbforaging:Foraging")
    assert values(run, "return_mean") == [(20, 0), (236, 1 / 11), (436, 2 / 11)]
    assert 0 < run.curves()["return_mean"][-1].seconds < run.seconds < 10


@pytest.mark.parametrize("metrics", [None, "{}", '{\n  "ep_length_mean": {\n    "steps": [\n  '])
def test_info_json_alone_gives_the_same_statistics(tmp_path, metrics):
    """PyMARL writes nothing else, and wraps NumPy's numbers in jsonpickle's dictionaries."""
    copy = shutil.copytree(EPYMARL_RUN, tmp_path / "1")
    assert '"py/object": "numpy.float64"' in (copy / "info.json").read_text()
    (copy / "metrics.json").unlink()
    if metrics:
        (copy / "metrics.json").write_text(metrics)
    run, whole = only_run(copy), only_run(EPYMARL_RUN)
    assert run.curves().keys() == whole.curves().keys()
    assert all(values(run, name) == values(whole, name) for name in whole.curves())


def test_no_object_is_restored(tmp_path):
    folder, marker = write_run(tmp_path), tmp_path / "made"
    call = {"py/reduce": [{"py/function": "os.mkdir"}, {"py/tuple": [str(marker)]}]}
    dump(folder / "info.json", {"grad_norm": [call, 2.0], "grad_norm_T": [1, 2]})
    dump(folder / "config.json", {"name": "qmix", "odd": call, "size": {"py/tuple": [8, 8]}})
    run = only_run(tmp_path)
    (_, unread), second = values(run, "grad_norm")
    assert math.isnan(unread) and second == (2, 2.0)
    assert run.settings["size"] == [8, 8]
    assert not marker.exists()


def test_epymarls_total_return_is_the_return(tmp_path):
    folder = write_run(tmp_path, ())
    dump(folder / "info.json", {"test_total_return_mean": [3], "test_total_return_mean_T": [7]})
    assert values(only_run(tmp_path)) == [(7, 3)]
    assert TEST_RETURN in only_run(tmp_path).curves()


@pytest.mark.parametrize("name", ["run.json", "config.json", "metrics.json", "info.json"])
def test_a_file_cut_anywhere_gives_only_true_values(tmp_path, name):
    copy = shutil.copytree(EPYMARL_RUN, tmp_path / "1")
    content = (copy / name).read_bytes()
    whole, counts = json.loads(content), set()
    for length in range(0, len(content), 7):
        (copy / name).write_bytes(content[:length])
        entries = read_json(copy / name)
        assert all(whole[key] == value for key, value in entries.items())
        counts.add(len(entries))
        (row,) = list_runs(find_runs([copy]))
        assert (row["steps"], row["latest"]) == (436, 0)
    assert max(counts) >= len(whole) - 1


def test_what_only_python_writes_is_read(tmp_path):
    write_run(tmp_path, (math.inf, 1), label="\udc80")
    run = only_run(tmp_path)
    assert (run.settings["label"], values(run)) == ("\udc80", [(0, math.inf), (100, 1)])


@pytest.mark.parametrize("indent, newline", [(None, "\n"), (4, "\n"), (2, "\r\n")])
def test_other_layouts_of_json(tmp_path, indent, newline):
    file = write_run(tmp_path) / "metrics.json"
    file.write_text(json.dumps(json.loads(file.read_text()), indent=indent), newline=newline)
    assert values(only_run(tmp_path), "loss") == [(0, 0), (100, 1), (200, 2)]


@pytest.mark.parametrize("content", [b"[]", b"null", b"\0\xff\xfe", b"[" * 100_000, b'{"meta": 3}'])
def test_files_of_another_shape_are_no_error(tmp_path, content):
    for file in write_run(tmp_path).iterdir():
        file.write_bytes(content)
    (row,) = list_runs(find_runs([tmp_path]))
    assert (row["algorithm"], row["latest"]) == ("unknown", None)


def test_a_silent_run_was_killed(tmp_path):
    write_run(tmp_path, status="RUNNING")
    now = datetime.now(UTC).replace(tzinfo=None).isoformat()
    dump(write_run(tmp_path) / "run.json", {"status": "RUNNING", "heartbeat": now})
    assert [run.status for run in find_runs([tmp_path])] == ["killed", "running"]


@pytest.mark.parametrize(
    ("last", "seconds", "output", "status"),
    [
        (99_010, 9000, "", "completed"),  # the next test was due after t_max
        (97_010, 300, "", "completed"),  # the rest fit between two heartbeats
        (97_010, 9000, "", "killed"),
        (50_010, 5, "", "killed"),
        (10, 5, "", "killed"),
        (10, 5, "[INFO 12:00:05] my_main Finished Training\nExiting Main\n", "completed"),
    ],
)
def test_pymarl_never_records_its_ending(tmp_path, last, seconds, output, status):
    steps = list(range(10, last + 1, 1000))
    folder = write_run(tmp_path, [0] * len(steps), steps=steps, status="RUNNING", t_max=100_000)
    if not output:
        assert find_runs([tmp_path])[0].status == "killed"  # ours do record it
    times = {"start_time": BEGAN, "heartbeat": BEGAN + timedelta(seconds=seconds)}
    dump(folder / "run.json", {"status": "RUNNING"} | {k: t.isoformat() for k, t in times.items()})
    (folder / "cout.txt").write_text(output)
    assert find_runs([tmp_path])[0].status == status
