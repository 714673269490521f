import json
import shutil
from html.parser import HTMLParser

import pytest

from marl.cli import main
from tests.results.written import HOSTILE, write_run, write_sweep

# Chromium makes no calls of its own, and can look no name up.
QUIET_BROWSER = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


def report(root, suffix, *words):
    path = root / f"report{suffix}"
    assert main(["report", str(root), "-o", str(path), *words]) == 0
    return path.read_text(encoding="utf-8")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_loads_nothing_and_labels_stay_text(tmp_path):
    write_run(tmp_path, name=HOSTILE, task=HOSTILE, label=HOSTILE, **{HOSTILE: 1})
    write_run(tmp_path, name=HOSTILE, task=HOSTILE, label="{{ 6 * 7 }}", status="FAILED")
    page = Page(report(tmp_path, ".html"))
    assert [tag for tag, _ in page.tags].count("script") == 3
    assert all(a.get("href", "#")[0] == "#" and "src" not in a for _, a in page.tags)
    assert {HOSTILE, "{{ 6 * 7 }}"} <= {*page.texts}


def test_tables(tmp_path):
    write_sweep(tmp_path)
    assert "| race | qmix | 3 | 200 | 50 [40, 60] | 50 |" in report(tmp_path, ".md")
    assert "| qmix | vdn | 0.8333 [" in report(tmp_path, ".md")
    assert r"\caption{Final test\_return\_mean}" in report(tmp_path, ".tex")
    chosen = report(tmp_path, ".md", "-w", "task=race", "--until", "1e2")
    assert "| race | vdn | 3 | 100 | 10 [10, 10] | 10 |" in chosen and "maze" not in chosen


def test_runs_still_going_give_a_page_but_no_scores(tmp_path, capsys):
    write_run(tmp_path, status="RUNNING")
    assert "No run has finished yet" in report(tmp_path, ".html")
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "a.tex")]) == 1
    assert "Use --until" in capsys.readouterr().err


def test_marl_evals_layout_is_rectangular(tmp_path, capsys):
    write_sweep(tmp_path)
    write_run(tmp_path, name="qmix")  # a fourth seed
    write_run(tmp_path, name="iql")  # on one task only
    for seed in range(3):
        for task in "maze", "race":
            steps = [0, 50, 105, 150, 210, 400]
            write_run(tmp_path, range(6), steps=steps, name="a,b", task=task, seed=seed)
    tasks = json.loads(report(tmp_path, ".json"))["grid"]
    shapes = {
        (task, method, *runs) for task, methods in tasks.items() for method, runs in methods.items()
    }
    assert shapes == {
        (task, method, "run_1", "run_2", "run_3")
        for task in ("maze", "race")
        for method in ("a;b", "qmix", "vdn")
    }
    assert tasks["race"]["a;b"]["run_1"] == {
        "step_1": {"step_count": 0, "return": [0]},
        "step_2": {"step_count": 105, "return": [2]},
        "step_3": {"step_count": 210, "return": [4]},
        "absolute_metrics": {"return": [5]},
    }
    notes = capsys.readouterr().err
    assert "lacks iql" in notes and "only the first 3 runs" in notes


@pytest.mark.services
def test_the_page_works_in_a_browser_with_no_network(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    write_sweep(tmp_path)
    for task in "maze", "race":
        write_run(tmp_path, (0, 1, -3), name=HOSTILE, task=task)
    report(tmp_path, ".html")
    address, chromium = (tmp_path / "report.html").as_uri(), shutil.which("chromium")
    assert chromium, "This test needs chromium on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page = browser.new_context(offline=True).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.set_default_timeout(120_000)
        page.goto(address)
        rows, panels = (
            page.locator("#runs tbody tr:visible"),
            page.locator("#panels figure:visible"),
        )

        def drawn():
            script = "panel => panel.data.filter(t => t.text).map(t => t.y.at(-1))"
            return panels.first.locator(".js-plotly-plot").evaluate(script)

        assert (rows.count(), panels.count(), drawn()) == (14, 2, [-3, 5, pytest.approx(2.6667)])
        expect(page.locator("#methods button").first).to_have_text(HOSTILE)
        expect(page.locator("#iqm .ytick text").last).to_contain_text("<script>")

        page.click("#filter")
        page.keyboard.type("race -vdn")
        assert (rows.count(), panels.count(), drawn()) == (4, 1, [-3, 50])
        page.locator("#methods button").first.click()
        assert (rows.count(), drawn()) == (3, [50])
        for order in ["40", "50", "60"], ["60", "50", "40"]:
            page.get_by_role("button", name="latest").click()
            assert rows.locator("td:nth-child(7)").all_inner_texts() == order

        page.select_option("#axis", "time")
        page.check("#seeds")
        expect(panels.locator(".xtitle")).to_have_text("Wall-clock time (s)")
        page.select_option("#metric", "loss")
        expect(panels.locator(".ytitle")).to_have_text("loss")
        page.select_option("#scope", label="race")
        expect(page.locator(".scope:visible td").nth(2)).to_have_text("50 [40, 60]")

        assert page.evaluate("window.hacked") is None and page.locator("svg a").count() == 0
        assert (requests, errors) == ([address], [])
        browser.close()
