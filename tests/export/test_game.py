"""What becomes of a model's memory between episodes, in a stand-in for the game."""

from tests.export.game import GAMES, play, trained_model


def test_the_advice_on_memory_is_needed_and_is_enough(tmp_path, capsys):
    file = trained_model(tmp_path, "vdn", seed=3)
    assert "RequestDecision()" in capsys.readouterr().out
    for game in GAMES.values():
        score, blank_starts = play(file, game)
        if game.period == 1 or game.asks_at_start or game.disables:
            assert (score, blank_starts) == (1, 1)
        else:
            assert blank_starts == 0
