"""The manual agrees with the code."""

import re
import shlex

import pytest

from docs.make_reference import reference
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
