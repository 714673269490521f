import os
import subprocess
import sys

import pytest

KERNEL = """
from marl.core.compiled import compiled

@compiled()
def double(x):
    return 2 * x

print(double(21), len(double.stats.cache_hits))
"""


@pytest.mark.parametrize("writable", [True, False])
def test_kernels_are_cached_where_they_can_be_and_run_regardless(writable, tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    home = tmp_path / "home"
    if not writable:  # files in the folders' places, which stop even root
        home.touch()
        (tmp_path / "__pycache__").touch()
    env = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    command = [sys.executable, "kernel.py"]
    outputs = [subprocess.check_output(command, cwd=tmp_path, env=env).split() for _ in range(2)]
    assert outputs == [[b"42", b"0"], [b"42", b"1" if writable else b"0"]]


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls(tmp_path):
    header = "from marl.core.compiled import compiled\n"
    outer = "from inner import f\n@compiled()\ndef g():\n    return f()\nprint(g())"
    (tmp_path / "outer.py").write_text(header + outer)
    for value in ("1", "22"):
        (tmp_path / "inner.py").write_text(f"{header}@compiled()\ndef f():\n    return {value}")
        output = subprocess.check_output([sys.executable, "outer.py"], cwd=tmp_path, text=True)
        assert output.strip() == value


def test_a_cached_kernel_follows_a_change_to_code_that_is_emitted_in_it(tmp_path):
    header = "import numba\nfrom marl.core.compiled import compiled, emitted\n"
    outer = "from inner import f\n@compiled()\ndef g():\n    return f()\nprint(g())"
    (tmp_path / "outer.py").write_text(header + outer)
    for value in ("1", "22"):
        made = f"numba.int64(), lambda context, *_: context.get_constant(numba.int64, {value})"
        (tmp_path / "inner.py").write_text(f"{header}@emitted\ndef f(_):\n    return {made}")
        output = subprocess.check_output([sys.executable, "outer.py"], cwd=tmp_path, text=True)
        assert output.strip() == value


def test_a_cached_kernel_follows_options_that_come_from_another_file(tmp_path):
    (tmp_path / "kernel.py").write_text(f"import inner{KERNEL}".replace("()", "(**inner.HOW)", 1))
    hits = []
    for flags in ("{'nsz', 'arcp'}", "{'arcp', 'nsz'}", "False"):
        (tmp_path / "inner.py").write_text(f"HOW = dict(fastmath={flags})")
        hits += subprocess.check_output([sys.executable, "kernel.py"], cwd=tmp_path).split()[1:]
    assert hits == [b"0", b"1", b"0"]
