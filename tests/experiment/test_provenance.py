"""What Sacred keeps of the user's code, and how the results commands then name the run."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from sacred import Experiment

from marl.cli import main
from marl.core.checksums import PACKAGE
from marl.experiment.provenance import record_code
from tests.results.written import dump, members, write_run
from tests.running import ROOT, configure

MIXER = """
from marl.nets.mixers.vdn import VDNMixer
class Mixer(VDNMixer):
    def scale(self):
        from own_scale import SCALE
        return SCALE
"""
TINY = "env=two_step t_max=0 test_nepisode=1 use_cuda=False use_tensorboard=False save_model=False"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def code_of(words):
    code = record_code(Experiment("test", save_git_info=False), configure(words))["code"]
    return {key: found for key, found in code.items() if key != "marl"}


def test_a_run_keeps_its_plugins_and_is_told_from_the_plain_one(here, capsys):
    (here / "own_mixer.py").write_text(MIXER)
    (here / "base.yaml").write_text("extends: qmix")
    (here / "mine.yaml").write_text("extends: base.yaml\nname: qmix\nmixer: own_mixer:Mixer")
    for scale in (1, 2):
        (here / "own_scale.py").write_text(f"SCALE = {scale}")
        assert main(["with", "config=mine.yaml", "seed=1", *TINY.split()]) == 0
    experiment = json.loads((here / "results/sacred/1/run.json").read_text())["experiment"]
    copies = {name.rpartition(os.sep)[2]: copy for name, copy in experiment["sources"]}
    assert {"own_mixer.py", "mine.yaml", "base.yaml"} <= copies.keys()
    assert (here / "results/sacred" / copies["own_scale.py"]).read_text() == "SCALE = 1"
    versions = dict(one.split("==") for one in experiment["dependencies"])
    assert [versions[name] for name in ("torch", "numba")] == [
        sys.modules[name].__version__ for name in ("torch", "numba")
    ]

    methods = [method for _, method in members(here)]
    assert len(methods) == 2 and all("mixer=own_mixer:Mixer code.mixer=" in m for m in methods)
    for words in (["ls", "-w", "id=1"], ["show", "1"]):
        capsys.readouterr()
        assert main(words) == 0
        assert "mixer=own_mixer:Mixer code.mixer=" in (said := capsys.readouterr().out)
    assert copies["own_scale.py"] in said


def test_only_the_users_parts_have_checksums(here):
    (here / "own_game.py").write_text("def env(): ...")
    assert code_of("config=qmix env=matrix mixer=marl.nets.mixers.vdn:VDNMixer") == {}
    assert code_of("config=qmix env=gym env_args.key=lbforaging:Foraging-8x8-2p-2f-v3") == {}
    assert code_of("config=qmix env=pettingzoo env_args.key=own_game").keys() == {"env"}


def test_a_class_without_a_file_is_known_by_its_bytecode(here, monkeypatch):
    def defined(cell):
        notebook = type(sys)("own_notebook")
        exec(cell, vars(notebook))
        monkeypatch.setitem(sys.modules, "own_notebook", notebook)
        return code_of("config=qmix env=matrix mixer=own_notebook:Mixer")["mixer"]

    cell = MIXER.replace("from own_scale import SCALE", "pass") + "SCALE = 1\n"
    assert defined(cell) == defined(f"seed = 3\n{cell}")
    assert defined(cell) != defined(f"{cell}SCALE = 2")
    assert defined(cell) != defined(cell.replace("return ", "return -"))


def test_an_edit_of_ours_is_seen_in_a_copy_without_git(tmp_path):
    copy = tmp_path / "marl"
    for source, target in (PACKAGE, copy), (ROOT / "config", copy / "presets"):
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))

    def python(*words):
        command = [sys.executable, *words]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout

    (copy / "core/checksums.json").write_bytes(python("-m", "marl.core.checksums"))
    for name in ("nets/mixers/qmix.py", "results/figure.py"):
        (copy / name).write_text((copy / name).read_text("utf-8") + "EDIT = 1\n", "utf-8")
    python("-m", "marl", "-q", "with", "config=qmix", "env=matrix")
    own = json.loads((tmp_path / "results/sacred/1/run.json").read_text())["meta"]["marl"]
    assert own["code"].keys() == {"marl"}
    assert [os.path.split(name)[1] for name in own["files"]] == ["qmix.py", "figure.py"]


def write_coded(root, code, **settings):
    file = write_run(root, **settings) / "run.json"
    record = json.loads(file.read_text())
    record["meta"]["marl"]["code"] = code
    dump(file, record)


def test_variants_are_not_pooled_and_earlier_records_still_are(tmp_path):
    write_run(tmp_path)
    write_coded(tmp_path, {})
    write_coded(tmp_path, {"marl": "aaa"})
    write_coded(tmp_path, {"marl": "aaa"}, task="alone")
    for version in ("b", "c"):
        write_coded(tmp_path, {"env": version}, task="own")
    assert members(tmp_path) == {
        ("maze", "qmix"): ["1", "2"],
        ("maze", "qmix (code.marl=aaa)"): ["3"],
        ("alone", "qmix (code.marl=aaa)"): ["4"],
        ("own (code.env=b)", "qmix"): ["5"],
        ("own (code.env=c)", "qmix"): ["6"],
    }
    assert members(tmp_path, ["code.*"])["maze", "qmix"] == ["1", "2", "3"]


def test_an_edit_that_was_undone_before_a_resume_still_shows(tmp_path):
    write_coded(tmp_path, {"marl": "aaa"}, status="INTERRUPTED")
    write_coded(tmp_path, {}, at=100, seed=1, checkpoint_path="models/token1")
    assert members(tmp_path) == {("maze", "qmix (before_resume=code.marl=aaa)"): ["1+2"]}


def test_an_earlier_record_that_is_resumed_stays_with_its_fellows(tmp_path):
    write_run(tmp_path, mixer="my:M", status="INTERRUPTED")
    write_run(tmp_path, mixer="my:M")
    write_coded(tmp_path, {"mixer": "a"}, mixer="my:M", seed=1, checkpoint_path="models/token1")
    assert members(tmp_path) == {("maze", "qmix"): ["2", "1+3"]}
