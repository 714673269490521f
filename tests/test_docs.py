"""The manual agrees with the code."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from docs.make_reference import reference
from marl.cli import main
from marl.config import resolve
from tests.running import ROOT, Run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == reference() + "\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_training_commands_in_the_manual_resolve(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", " ")
    commands = re.findall(r"^(?:python main\.py|marl) with (config=.*)$", text, re.MULTILINE)
    typed = [shlex.split(command, comments=True) for command in commands if "$" not in command]
    runnable = [words for words in typed if not re.search(r"my_|\.yaml|<", " ".join(words))]
    assert len(runnable) > 10
    for words in runnable:
        words = [word for word in words if not word.startswith("seeds=")]
        assert not [notice for notice in resolve(words).notices if "no effect" in notice], words


@pytest.mark.parametrize(
    ("heading", "module", "choice", "logged"),
    [
        ("An agent", "agent_of_the_manual", "agent={}:Shallow width=32", "loss"),
        ("A loss", "loss_of_the_manual", "learner={}:Cautious", "size_loss"),
        ("A reward bonus", "bonus_of_the_manual", "reward_bonus={}:Novelty", "bonus_mean"),
    ],
)
def test_the_parts_in_the_manual_train(heading, module, choice, logged, tmp_path, monkeypatch):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    source = page.partition(f"## {heading}")[2].partition("```python")[2].partition("```")[0]
    (tmp_path / f"{module}.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    words = f"config=vdn env=two_step t_max=100 {choice.format(module)}"
    assert Run(words, tmp_path).latest[logged] > 0


def test_the_unity_stand_in_has_the_sizes_that_the_steps_give(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    words = "check-env --seconds 0.05 with env=unity env_args.path=examples/unity/stand-in"
    assert main(words.split()) == 0
    assert "2 agents, obs 2, 3 discrete actions" in capsys.readouterr().out


# These need a game, a server, a window or another repository, or have slow tests of their own.
NOT_QUICK = re.compile(
    r"my_|env_args\.(path|editor)|\.\./|\$|http|runner=|use_wandb|-m local|^(serve|sweep)|trials"
    r"|^watch(?!.*--output)|self_play|behaviours\.|policy_per_|--tournament"
    r"|env=(smax|overcooked|jaxmarl)"
)


def test_the_quick_commands_in_the_manual_run(tmp_path, monkeypatch, capsys):
    for folder in ("examples", "tests/data"):
        # Other tests have imported the examples' modules, beside which a copy would be refused.
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("own_*.py"))
    trainer_file = tmp_path / "config/poca/DungeonEscape.yaml"  # a stand-in for the reader's own
    trainer_file.parent.mkdir(parents=True)
    trainer_file.write_text("behaviors: {Dungeon: {trainer_type: poca}}", encoding="utf-8")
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
        trains = "with" in words and words[0] not in ("check-env", "record")
        kept = [word for word in words if not word.startswith(("t_max", "test_nep", "seed"))]
        assert main(kept + short if trains else words) == 0, (line, capsys.readouterr().err)
