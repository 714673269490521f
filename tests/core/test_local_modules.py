"""A module in the working directory, beside an installed one of the same name."""

import os
import subprocess
import sys

import pytest

from marl.core.errors import ConfigError
from marl.core.registry import import_object

# -P leaves the working directory off the path, as the `marl` script does. Without it, it is first.
LAUNCHERS = [["-P"], []]
IN_A_WORKER = """
import multiprocessing, operator, sys
from concurrent.futures import ProcessPoolExecutor
from marl.core.catalog import ENVIRONMENTS
from marl.core.settings import Part
part = Part.named(ENVIRONMENTS, sys.argv[1])
with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    print(part.factory.place, pool.submit(operator.attrgetter("factory.place"), part).result())
"""


@pytest.fixture
def python(tmp_path):
    def run(files, *words):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        variables = os.environ | {"PYTHONPATH": str(tmp_path / "site-packages")}
        where = {"cwd": tmp_path / "here", "env": variables}
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True, **where)
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("file", ["utils.py", "utils/x.py"])
def test_the_local_one_is_used_here_and_in_workers(python, launcher, file):
    files = {
        f"here/{file}": "class E: place = 'local'",
        "site-packages/utils/__init__.py": "class E: place = 'installed'",
        "site-packages/utils/x.py": "class E: place = 'installed'",
    }
    name = file.removesuffix(".py").replace("/", ".")
    assert python(files, *launcher, "-c", IN_A_WORKER, f"{name}:E") == "local local\n"


def test_a_name_that_is_taken_is_refused_naming_both(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "yaml.py").write_text("class Loader: ...")
    with pytest.raises(ConfigError) as caught:
        import_object("yaml:Loader")
    assert str(tmp_path / "yaml.py") in str(caught.value)
    assert sys.modules["yaml"].__file__ in str(caught.value)


def test_a_stray_file_hides_no_library_and_a_doubtful_import_is_named(python, tmp_path):
    files = {f"here/{stray}.py": "raise SystemExit('stray')" for stray in ("wave", "yaml")}
    files["here/mine.py"] = "import wave\nclass E: place = wave.Error.__name__\n__import__('yaml')"
    said = python(files, "-P", "-c", IN_A_WORKER, "mine:E")
    assert said.startswith("Error Error\n") and "yaml" not in said
    assert "'mine' imports 'wave' from" in said and str(tmp_path / "here" / "wave.py") in said
