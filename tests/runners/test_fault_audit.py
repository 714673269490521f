"""The judge of ``python -m benchmarks.faults`` notices each thing that it is there to notice."""

import pytest

from benchmarks.faults.ledger import audit

SAMPLE = ["sample", 10**8, 40, 4, 5]
SOUND = [
    ["test begins"],
    ["ended", 9, "tester", 2],
    ["test", 1, 1],
    ["ended", 1, "first", 2],
    ["received", 1, True],
    ["ended", 2, "first", 3],  # in the step that fails
    ["fault", "hang", "first", 3],
    ["cpu", 1.0],
    *[SAMPLE] * 4,
]


@pytest.mark.parametrize(
    ("added", "logged", "failure"),
    [
        ([], {}, None),
        ([["ended", 3, "second", 2]], {}, "episodes lost"),
        ([["received", 1, True]], {"episode": 2}, "episodes received twice"),
        ([["received", 2, True]], {"episode": 2}, "never finished"),
        ([["ended", 3, "second", 2], ["received", 3, False]], {"episode": 2}, "wrong steps"),
        ([["ended", 1, "second", 2], ["received", 1, True]] * 4, {"episode": 5}, "played again"),
        ([], {"episode": 2}, "episodes logged"),
        ([], {"restarts": 2}, "restarts"),
        ([["test begins"], ["test", 2, 1]], {}, "tests with"),
        ([["sample", 2 * 10**8, 40, 4, 5]], {}, "growth"),
        ([["sample", 10**8, 41, 4, 5]], {}, "open files"),
        ([["sample", 10**8, 40, 5, 5]], {}, "threads"),
        ([["sample", 10**8, 40, 4, 6]], {}, "processes"),
    ],
)
def test_each_wrong_account_fails_for_its_own_reason(added, logged, failure):
    failures = audit(SOUND + added, 1, {"episode": 1, "restarts": 1} | logged).failures
    assert [failure in found for found in failures] == [True] * bool(failure)
