import re
from collections import Counter

import pytest

from marl.config.sources import from_file
from marl.core.errors import ConfigError
from marl.sweeps.search import Search


@pytest.fixture
def search(tmp_path):
    def read(*texts, encoding="utf-8"):
        search = Search()
        for text in texts:
            (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
            search.add(from_file(tmp_path / "s.yaml"))
        return search

    return read


def points(search):
    return [{key: e.value for key, e in (search.fixed | p).items()} for p in search.points()]


def column(search, key):
    return [point[key] for point in points(search)]


def test_cases_times_the_grid(search):
    text = """
    with: {t_max: 1}
    cases: [{config: qmix}, {config: mappo, t_max: 2}]
    grid:
      env_args: {map_name: [3m, 8m]}
    """
    assert points(search(text)) == [
        {"config": config, "t_max": t_max, "env_args.map_name": name}
        for config, t_max in (("qmix", "1"), ("mappo", "2"))
        for name in ("3m", "8m")
    ]


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("[a, b]", ["a", "b"]),
        ("a,b", ["a", "b"]),
        ("'a,b'", ["a,b"]),
        ("a", ["a"]),
        ("my.envs:One,my.envs:Two", ["my.envs:One", "my.envs:Two"]),
        ("[[64, 64], [128]]", [["64", "64"], ["128"]]),
    ],
)
def test_ways_to_list_values(search, typed, values):
    assert column(search(f"grid:\r\n  k: {typed}\r\n", encoding="utf-16"), "k") == values


def test_a_later_source_replaces_what_an_earlier_said_of_a_key(search):
    file = "with: {a: 0}\ngrid: {b: [1, 2]}\ncases: [{c: 3, d: 4}]\nseeds: 5"
    both = search(file, "with: {b: 7, c: 8}\ngrid: {a: [5, 6]}\nseeds: 2")
    assert points(both) == [{"a": a, "b": "7", "c": "8", "d": "4"} for a in "56"]
    assert both.seeds == 2


def test_draws_follow_their_distributions(search):
    drawn = search("""
    samples: 2000
    random:
      lr: loguniform(1e-5, 1e-1)
      gamma: uniform(0.999, 0.9999)
      n: integer(1, 4)
      mixer: [vdn, qmix]
    """)
    every = points(drawn)
    lr, gamma = ([point[key] for point in every] for key in ("lr", "gamma"))
    assert 1e-5 <= min(lr) < 1.1e-5 and 0.09 < max(lr) <= 0.1
    assert sum(value < 1e-3 for value in lr) == pytest.approx(1000, abs=70)
    assert all(value == float(f"{value:.4g}") for value in lr)
    assert min(gamma) >= 0.999 and max(gamma) <= 0.9999 and len(set(gamma)) > 1500
    assert sum(gamma) / 2000 == pytest.approx(0.99945, abs=2e-5)
    pairs = Counter((point["n"], point["mixer"]) for point in every)
    assert pairs == pytest.approx(
        {(n, m): 250 for n in (1, 2, 3, 4) for m in ("vdn", "qmix")}, abs=50
    )


def test_more_samples_or_keys_keep_the_earlier_draws(search):
    few = search("samples: 3\nrandom:\n  lr: uniform(0, 1)")
    more = search("samples: 5\nrandom:\n  a: uniform(0, 1)\n  lr: uniform(0, 1)")
    assert column(few, "lr") == column(more, "lr")[:3] == [0.441, 0.021, 0.919]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gird: {lr: [1]}", "Did you mean 'grid'?"),
        ("t_max: 5", "go under 'with'"),
        ("grid: [lr]", "must hold lines"),
        ("\ngrid: {lr: []}", "line 2: it has no values"),
        ("grid:\n  lr:", "it has no values"),
        ("grid:\n  lr: uniform(0, 1)", "belongs under random"),
        ("grid: {lr: [1]}\nwith: {lr: 2}", "'lr' is under both"),
        ("grid: {lr: [1]}\ncases: [{lr: 2}]", "case 1. Keep one"),
        ("cases: [qmix]", "expected a list, each item"),
        ("random:\n  lr: log_uniform(1, 2)", "Did you mean 'loguniform'?"),
        ("random:\n  lr: loguniform(0, 1)", "above 0"),
        ("random:\n  lr: uniform(2, 1)", "lowest value comes first"),
        ("random:\n  lr: uniform(1)", "two numbers"),
        ("random:\n  lr: uniform(0, inf)", "expected a number"),
        ("random:\n  lr: integer(0.5, 3)", "expected a whole number"),
        ("random:\n  lr: 1e-4..1e-2", "or a distribution"),
        ("random: {lr: [1, 2]}", "needs its number of samples"),
        ("samples: 3", "nothing to draw"),
        ("seeds: 0", "at least 1"),
        ("seeds: [1, 2]", "put the key 'seed' in the grid"),
        ("seeds: 2\nwith: {seed: 1}", "and so is seeds"),
        ("seeds: 1e18", "limit of 10,000"),
        ("grid:\n" + "".join(f"  k{n}: [1, 2]\n" for n in range(99)), "limit of 10,000"),
    ],
)
def test_mistakes_are_named(search, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        points(search(text))
