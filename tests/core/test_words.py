from marl.core.words import counted


def test_only_one_is_singular():
    assert [counted(n, "episode") for n in (0, 1, 1200)] == [
        "0 episodes",
        "1 episode",
        "1,200 episodes",
    ]
    assert counted(2, "copy", "copies") == "2 copies"
