"""The manual agrees with the code."""

import re
import shlex
import shutil

import pytest

from docs.make_reference import reference
from marl.cli import main
from marl.core.config import resolve
from tests.running import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == reference() + "\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_training_commands_in_the_manual_resolve(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", " ")
    commands = re.findall(r"^(?:python main\.py|marl) with (config=.*)$", text, re.MULTILINE)
    typed = [shlex.split(command, comments=True) for command in commands if "$" not in command]
    runnable = [words for words in typed if not re.search(r"my_|\.yaml|<", " ".join(words))]
    assert len(runnable) > 10
    for words in runnable:
        assert not [notice for notice in resolve(words).notices if "no effect" in notice], words


# These need a game, a server, a window or another repository, or have slow tests of their own.
NOT_QUICK = re.compile(
    r"my_|env_args\.(path|editor)|\.\./|\$|http|runner=|use_wandb|-m local|^(serve|sweep)|trials"
    r"|^watch(?!.*--output)"
)


def test_the_quick_commands_in_the_manual_run(tmp_path, monkeypatch, capsys):
    for folder in ("examples", "tests/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for folder in ("Assets", "docs/images"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    short = ["t_max=30", "test_nepisode=1", "seed=1"]
    models = {}
    for env in ("foraging", "skirmish", "two_step"):
        assert main(["with", "config=qmix", f"env={env}", *short]) == 0
        (models[env],) = {*tmp_path.glob("results/models/*")} - {*models.values()}

    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", " ")
    lines = dict.fromkeys(re.findall(r"^(?:python main\.py|marl) (.*)$", text, re.MULTILINE))
    quick = [line for line in lines if not NOT_QUICK.search(line)]
    assert len(quick) > 20
    for line in quick:
        model = models["foraging" if "Foraging" in line else "skirmish"]
        typed = re.sub(r"results/models/\S+", model.as_posix(), line)
        words = shlex.split(typed, comments=True)
        trains = "with" in words and words[0] != "check-env"
        kept = [word for word in words if not word.startswith(("t_max", "test_nep", "seed"))]
        assert main(kept + short if trains else words) == 0, (line, capsys.readouterr().err)
