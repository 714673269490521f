"""How often ``marl table`` marks a best among methods that are all alike. See docs/papers.md."""

import numpy as np

from marl.results.scoreboard import best_on_task, overall_standing

TRIALS = 1000


def main() -> None:
    rng = np.random.default_rng(1)
    for n_methods, n_runs in (2, 3), (2, 5), (4, 3):
        on_task = over_tasks = 0
        for _ in range(TRIALS):
            runs = {str(m): list(rng.normal(size=(3, n_runs))) for m in range(n_methods)}
            on_task += best_on_task({m: tasks[0] for m, tasks in runs.items()}) is not None
            over_tasks += overall_standing(runs).best is not None
        print(
            f"{n_methods} methods, {n_runs} runs: {on_task / TRIALS:.1%} on a task, "
            f"{over_tasks / TRIALS:.1%} over three tasks"
        )


if __name__ == "__main__":
    main()
