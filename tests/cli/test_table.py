import csv
import io

import pytest
from markdown_it import MarkdownIt

from marl.cli import main
from tests.results.written import write_run, write_sweep

ODD = "=a_b % & # \\ | é λ"
CITED = "task,method,score,error,source\n"


def write_scores(root, task="maze", **finals):
    for name, scores in finals.items():
        for score in scores:
            write_run(root, (0, 0, score), task=task, name=name)


@pytest.fixture
def table(tmp_path, capsys):
    """Runs the command. Keywords are the contents of the files for the flags of those names."""

    def run(*words, status=0, **files):
        for flag, content in files.items():
            path = tmp_path / f"my {flag} é.csv"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            words += (f"--{flag}", str(path))
        assert main(["table", str(tmp_path), *words]) == status
        return capsys.readouterr()

    return run


def cells(markdown):
    return [line.strip("| ").split(" | ") for line in markdown.splitlines() if line[:1] == "|"]


def test_tasks_by_methods(tmp_path, table):
    write_sweep(tmp_path)
    write_scores(tmp_path, iql=[3])
    out, err = table()
    heading, _, maze, race, overall = cells(out)
    assert heading == ["Task", "iql", "qmix", "vdn"]
    # t(2) = 4.303, and the standard deviations are 1 and 2.082.
    assert maze == ["maze", "3.00", "5.00 ± 2.48", "2.67 ± 5.17"]
    assert race == ["race", "–", "50.00 ± 24.84", "26.67 ± 51.71"]
    # In sixths, the middle four of vdn's 1 1 2 2 5 5 have a mean of 2.5.
    assert [cell.split(" [")[0] for cell in overall] == ["Normalised IQM", "–", "0.83", "0.42"]
    assert "after 200 steps, as the mean of 1 to 3 runs" in out
    assert "iql has scores on 1 of 2 tasks" in err and "there are fewer of iql" in err


@pytest.mark.parametrize(
    ("words", "maze", "overall"),
    [
        ("--interval bootstrap", "5.00 [4.00, 6.00]", "0.83 ["),
        ("--interval sd --decimals 3", "5.000 ± 1.000", "0.833 ["),
        ("--decimals 0 --percent", "500 ± 248", "0.83 ["),
        ("--interval none --raw --decimals 1", "5.0", "25.2"),  # of 5, 6, 40 and 50
        ("--until 100", "1.00 ± 0.00", "1.00 [1.00, 1.00]"),
    ],
)
def test_the_form_of_a_cell(tmp_path, table, words, maze, overall):
    write_sweep(tmp_path)
    rows = cells(table(*words.split()).out)
    assert rows[2][1] == maze and rows[4][1].startswith(overall)


@pytest.mark.parametrize(
    ("finals", "words", "bold"),
    [
        ({"a": (4, 5, 6), "b": (1.5, 2.5, 3.5)}, [], ["a"]),  # t = 3.06, beyond t(4) = 2.776
        ({"a": (4, 5, 6), "b": (1.9, 2.9, 3.9)}, [], []),  # t = 2.57, though no runs overlap
        ({"a": (4, 5, 6), "b": (1.5, 2.5, 3.5)}, ["--lowest"], ["b"]),
        ({"a": (4, 5, 6), "b": (1.5, 2.5, 3.5), "c": (-9, 0, 9)}, [], []),  # c is last, but unsure
        ({"a": (1, 1, 1), "b": (0, 0, 0)}, [], ["a"]),
        ({"a": (1, 1, 1), "b": (1, 1, 1), "c": (0, 0, 0)}, [], []),
        ({"a": (0.1 + 0.2,) * 3, "b": (0.3,) * 3}, [], []),
        ({"a": (9, 9.1, 9.2), "b": (0, 0.1)}, [], []),
        ({"a": (9, 9.1, 9.2)}, [], []),
    ],
)
@pytest.mark.filterwarnings("error")
def test_only_a_supported_best_is_bold(tmp_path, table, finals, words, bold):
    write_scores(tmp_path, **finals)
    heading, _, row = cells(table(*words).out)
    assert [name for name, cell in zip(heading, row, strict=True) if "**" in cell] == bold


@pytest.mark.parametrize(
    ("rival", "words", "best"),
    [((1, 2, 3), [], "a"), ((1, 2, 3), ["--lowest"], "b"), ((1, 2, 5), [], ""), ((1, 2), [], "")],
)
def test_the_best_over_all_tasks_overlaps_no_other(tmp_path, table, rival, words, best):
    for task in "maze", "race":
        write_scores(tmp_path, task, a=(4, 5, 6), b=rival)
    *_, overall = csv.DictReader(io.StringIO(table("--format=csv", *words).out))
    assert overall["Best"] == best


def test_each_format_has_the_same_numbers_and_sources(tmp_path, table):
    write_scores(tmp_path, a=(-1, -2, -3), b=(-7, -8, -9))
    files = [tmp_path / "new" / f"t.{kind}" for kind in ("tex", "md", "CSV")]
    cited = CITED + 'maze,A,−0.123,0.5,"Doe, 2020"\nmaze,A,99,,Roe & Poe\nmoon,A,1,,Doe\n'
    out, err = table(*(f"--output={file}" for file in files), published=cited)
    tex, markdown, sheet = (file.read_text(encoding="utf-8").splitlines() for file in files)
    assert tex[3] == r"Task & a & b & A\textsuperscript{a} & A\textsuperscript{b} \\"
    assert tex[5] == (
        r"maze & \textbf{$-$2.00} $\pm$ 2.48 & $-$8.00 $\pm$ 2.48 & $-$0.12 $\pm$ 0.5 & 99 \\"
    )
    assert r"\textsuperscript{b} Published: Roe \& Poe\par" in tex
    assert markdown[2] == "| maze | **-2.00** ± 2.48 | -8.00 ± 2.48 | -0.12 ± 0.5 | 99 |"
    assert "<sup>a</sup> Published: Doe, 2020" in markdown
    assert sheet[0].startswith('Task,a,a low,a high,a runs,b,b low,b high,b runs,Best,"A (Doe, 2')
    assert sheet[1] == "maze,-2.00,-4.48,0.48,3,-8.00,-10.48,-5.52,3,a,-0.12,0.5,99,"
    assert out.count("\n") == 3 and "on 'moon' are left out" in err


def test_published_scores_are_of_the_metric_and_in_its_unit(tmp_path, table):
    write_scores(tmp_path, a=[0.5])
    cited = "task,method,score,source,metric\nmaze,B,0.9,Doe,loss\nmaze,B,17,Doe,test_return_mean"
    out, err = table("--metric=loss", "--percent", published=cited)
    assert cells(out)[2] == ["maze", "50.00", "90"] and "'test_return_mean' are left out" in err


def test_labels_rename_and_order_as_a_spreadsheet_saves_them(tmp_path, table):
    write_sweep(tmp_path)
    labels = "\ufeffName,Label,\r\nvdn,VDN (ours),\r\n,,\r\nrace, Größe\r\nqmx\r\n"
    out, err = table(labels=labels + "test_return_mean,Wins", published=CITED + "race,vdn,7,,Doe")
    heading, _, first, second, _ = cells(out)
    assert heading == ["Task", "VDN (ours)", "qmix", "vdn<sup>a</sup>"]
    assert (first[0], first[-1], second[0]) == ("Größe", "7", "maze")
    assert "Scores: Wins after" in out and "labels for 'qmx' are not used" in err


def test_one_label_joins_versions_on_different_tasks_but_pools_no_runs(tmp_path, table):
    write_scores(tmp_path, "maze", a=[1])
    write_scores(tmp_path, "race", b=[2])
    labels = "name,label\na,Ours\nb,Ours"
    assert cells(table(labels=labels).out)[2:4] == [["maze", "1.00"], ["race", "2.00"]]
    write_scores(tmp_path, "maze", b=[3])
    assert "'a' on 'maze' and 'b' on 'maze' the same name" in table(labels=labels, status=1).err


def test_names_stay_text(tmp_path, table):
    write_scores(tmp_path, ODD, **{ODD: [1]})
    cited = {"published": CITED + f"{ODD},{ODD},2,,{ODD}"}
    tokens = MarkdownIt("js-default", {"html": True}).parse(table(**cited).out)
    pieces = [c for token in tokens for c in token.children or () if c.type != "html_inline"]
    assert {piece.type for piece in pieces} == {"text"}
    assert sum(piece.content.count(ODD) for piece in pieces) == 4

    heading, row = csv.reader(io.StringIO(table("--format=csv", **cited).out))
    assert heading[1] == row[0] == f"'{ODD}" and heading[-2] == f"'{ODD} ({ODD})"

    out, err = table("--format=latex", **cited)
    assert out.count(r"=a\_b \% \& \# \textbackslash{} \textbar{} é $\lambda$") == 4 and not err
    write_scores(tmp_path, "迷路--1", a=[1])
    out, err = table("--format=latex")
    assert "迷路-{}-1" in out and "XeLaTeX" in err


def test_unfinished_and_unequal_runs_are_noted(tmp_path, table):
    write_run(tmp_path, status="FAILED")
    err = table(status=1).err
    assert "No run has a score" in err and "is not complete" in err
    write_scores(tmp_path, a=[1])
    write_run(tmp_path, steps=[0, 10, 2_000_480], name="b")
    out, err = table()
    assert "after 200 to 2M steps" in out and "ended at different steps" in err


@pytest.mark.parametrize(
    ("flag", "content", "message"),
    [
        ("published", "", "has no column 'task'"),
        ("published", "task,method,score\n", "has no column 'source'"),
        ("published", "task,method,scor,source\n", "Did you mean 'score'?"),
        ("published", "task;method;score;source\n", "must name the columns task,method"),
        ("published", CITED + "maze,a,1,,", "line 2 has no source"),
        ("published", CITED + "maze,a,1,,Doe, 2020", "line 2 has too many cells"),
        ("published", CITED + 'maze,a,1,,"Doe', "is not valid CSV"),
        ("published", CITED + "maze,a,95%,,Doe", "'95%' is not a number"),
        ("published", CITED + "maze,a,nan,,Doe", "'nan' is not a number"),
        ("published", CITED + "maze,a,1e999999999,,Doe", "is not a number"),
        ("published", CITED + "maze,a,1,-1,Doe", "can't be negative"),
        ("published", CITED + "maze,a,1,,Doe\nmaze,a,2,,Doe", "two scores"),
        ("published", CITED + "".join(f"maze,a,1,,{n}\n" for n in range(13)), "Up to 12 sources"),
        ("labels", "name,label\na,é".encode("cp1252"), "not text in UTF-8"),
        ("labels", "name,name\n", "twice"),
        ("labels", "name\na\na", "line 3 names 'a' again"),
        ("labels", "name,label,color\na,A,red\nb,A,blue", "a second colour"),
        ("labels", "name\n" + "a" * 301, "more than 300 characters"),
        ("labels", "\n" * 200_001, "larger than the limit"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_a_bad_file_is_explained(tmp_path, table, flag, content, message):
    write_scores(tmp_path, a=[1])
    assert message in table(status=1, **{flag: content}).err


def test_an_input_is_not_overwritten(tmp_path, table):
    write_scores(tmp_path, a=[1])
    path = tmp_path / "scores.csv"
    assert "Can't read" in table(f"--published={path}", status=1).err
    path.write_text(CITED)
    assert "one of the inputs" in table(f"--published={path}", f"--output={path}", status=1).err
    assert path.read_text() == CITED
