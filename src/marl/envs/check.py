"""Plays an environment at random, and says where it breaks the contract."""

import time
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from marl.core.errors import EnvError
from marl.core.seeding import EpisodeSeeds
from marl.core.specs import EnvSpec
from marl.envs.contract import Actions, Environment, Rows
from marl.envs.random_play import by_branch, random_actions

_REPLAYED_STEPS = 100
_FLAGS = ("first", "terminated", "truncated")


@dataclass
class Report:
    """What random play found. Each kind of finding is kept once, with its first sighting."""

    faults: dict[str, str] = field(default_factory=dict)  # training would go wrong
    warnings: dict[str, str] = field(default_factory=dict)  # may be meant
    returns: list[float] = field(default_factory=list)  # the team's reward plus the agents' own
    lengths: list[int] = field(default_factory=list)
    n_truncated: int = 0
    info_keys: set[str] = field(default_factory=set)
    steps: int = 0  # summed over slots
    seconds: float = 0.0  # inside ``step``


def check_env(env: Environment, steps: int = 10_000, seconds: float = 3.0) -> Report:
    """Play for ``steps`` calls or ``seconds``, whichever is less, then replay the beginning."""
    report = Report()
    try:
        reports, answers = _first_play(env, report, steps, seconds)
        if env.can_replay and not report.faults:
            _check_repeatability(env, report, reports, answers)
    except EnvError as error:
        report.faults["contract"] = str(error)
    return report


def _first_play(
    env: Environment, report: Report, steps: int, seconds: float
) -> tuple[list[Rows], list[Actions]]:
    """Returns the first reports, and the answers that led from each to the next."""
    rng, ledger = np.random.default_rng(0), _Ledger(env.spec, report)
    reports: list[Rows] = []
    answers: list[Actions] = []
    rows = env.reset(EpisodeSeeds(0))
    deadline = np.inf
    for step in range(steps + 1):
        _check_layout(env.spec, rows, step)
        for kind, message in (*_faults_in(env.spec, rows), *ledger.enter(rows)):
            report.faults.setdefault(kind, f"{message} (first at step {step})")
        if step <= _REPLAYED_STEPS:
            reports.append(deepcopy(rows))
        if step == steps or time.perf_counter() > deadline:
            break
        actions = _answer(env.spec, rows, rng)
        sent, started = deepcopy(actions), time.perf_counter()
        rows = env.step(sent)
        if step:
            report.seconds += time.perf_counter() - started
            report.steps += len(actions.discrete)
        else:  # the first step may compile
            deadline = time.perf_counter() + seconds
        if not all(map(np.array_equal, sent, actions)):
            report.faults["actions"] = "step overwrites the actions that it is given."
        if step < _REPLAYED_STEPS:
            answers.append(actions)
    ledger.conclude()
    return reports, answers


def _answer(spec: EnvSpec, rows: Rows, rng: np.random.Generator) -> Actions:
    return random_actions(spec.actions, rows.view["avail_actions"][rows.n_ended :], rng)


def _arrays(rows: Rows) -> dict[str, np.ndarray]:
    names = ("slot", *_FLAGS, "rewards", "team_reward")
    return {**rows.view, **{name: getattr(rows, name) for name in names}}


def _check_layout(spec: EnvSpec, rows: Rows, step: int) -> None:
    """Raises, since nothing else can be checked on rows that are laid out wrongly."""
    layout = {
        **spec.view_layout(),
        **dict.fromkeys(_FLAGS, ((), "bool")),
        "slot": ((), "int64"),
        "rewards": ((spec.n_agents,), "float32"),
        "team_reward": ((), "float32"),
    }
    arrays = _arrays(rows)
    for name, (shape, dtype) in layout.items():
        array, wanted = arrays.get(name), (len(rows), *shape)
        if not isinstance(array, np.ndarray):
            raise EnvError(f"At step {step}, '{name}' is missing, or is no NumPy array.")
        if array.shape != wanted or array.dtype != dtype:
            raise EnvError(
                f"At step {step}, '{name}' is {array.dtype} of shape {array.shape}, "
                f"but the spec says {dtype} of shape {wanted}."
            )
    if not np.array_equal(rows.terminated | rows.truncated, np.arange(len(rows)) < rows.n_ended):
        raise EnvError(f"At step {step}, ending rows don't come first, each with an entry in info.")


def _faults_in(spec: EnvSpec, rows: Rows) -> Iterator[tuple[str, str]]:
    """What can be told from one report alone."""
    for name, array in _arrays(rows).items():
        if not np.isfinite(array).all():
            yield f"not finite: {name}", f"'{name}' holds NaN or infinity."
    for name in (key for info in rows.info for key in info if not np.isfinite(info[key])):
        yield f"not finite: info {name}", f"info['{name}'] is NaN or infinite."

    n, view = rows.n_ended, rows.view
    if any((np.diff(part) <= 0).any() for part in (rows.slot[:n], rows.slot[n:])):
        yield "order", "Ending rows and waiting rows must each be in slot order, with no repeat."
    if (rows.terminated & rows.truncated).any():
        yield "ending", "A row is both terminated and truncated."
    if any((abs(reward[rows.first]) > 0).any() for reward in (rows.rewards, rows.team_reward)):
        yield "first reward", "An episode's first row carries a reward."

    if (view["acts"] & ~view["alive"]).any():
        yield "dead agent", "An agent acts though it is not alive."
    for sensor in spec.sensors:
        if view[sensor.name][~view["alive"]].any():
            yield "dead agent", f"A dead agent's '{sensor.name}' is not zero."
    # Targets look at the masks of a truncated episode's last row too.
    chooses = view["acts"] & ~rows.terminated[:, None]
    for branch, allowed in enumerate(by_branch(spec.actions, view["avail_actions"])):
        for agent in (chooses & ~allowed.any(-1)).nonzero()[1][:1]:
            yield "empty mask", f"Agent {agent} must act, but branch {branch} allows nothing."


class _Ledger:
    """Follows each slot's episodes from report to report."""

    def __init__(self, spec: EnvSpec, report: Report) -> None:
        self._sensors = [sensor.name for sensor in spec.sensors]
        self._report = report
        self._open: dict[int, list[float]] = {}  # the rewards so far
        self._known: set[int] = set()  # has ended once; before, it may be mid-episode at the reset
        self._starts: set[int] = set()
        self._sights: set[int] = set()
        self._overwritten: list[bool] = []  # per episode: its last sight is the next one's first

    def enter(self, rows: Rows) -> Iterator[tuple[str, str]]:
        last_sight: dict[int, int] = {}
        for row, slot in enumerate(rows.slot.tolist()):
            sight = hash(b"".join(rows.view[name][row].tobytes() for name in self._sensors))
            self._sights.add(sight)
            if rows.first[row]:
                if slot in self._open:
                    yield "order", f"Slot {slot} starts an episode before its last has ended."
                self._open[slot] = []
                self._starts.add(sight)
                if slot in last_sight:
                    self._overwritten.append(last_sight[slot] == sight)
            elif slot in self._open:
                self._open[slot].append(float(rows.team_reward[row] + rows.rewards[row].sum()))
            elif slot in self._known:
                yield "order", f"Slot {slot} goes on after its ending, with no first row."
            if row < rows.n_ended:
                last_sight[slot] = sight
                self._known.add(slot)
                self._close(slot, rows, row)

    def conclude(self) -> None:
        report, varied = self._report, len(self._starts) > 1
        if len(self._overwritten) > 2 and all(self._overwritten) and len(self._sights) > 1:
            (report.faults if varied else report.warnings)["reused buffer"] = (
                "Every episode's last observation equals the next one's first. Does the restart "
                "overwrite its array?"
            )
        if not report.lengths:
            report.warnings["no ending"] = "No episode ended. Does the task need a time limit?"
        elif len(report.lengths) > 1 and not varied:
            report.warnings["same start"] = "Every episode starts alike, whatever its seed."
        if len(report.lengths) > 5 and len(set(report.lengths)) == 1 and not report.n_truncated:
            report.warnings["time limit"] = (
                f"Every episode terminates at step {report.lengths[0]}. If that is a time limit "
                "which agents can't see, report it as truncated."
            )

    def _close(self, slot: int, rows: Rows, row: int) -> None:
        if (rewards := self._open.pop(slot, None)) is not None:
            self._report.returns.append(sum(rewards))
            self._report.lengths.append(len(rewards))
            self._report.n_truncated += int(rows.truncated[row])
            self._report.info_keys.update(rows.info[row])


def _check_repeatability(
    env: Environment, report: Report, reports: Sequence[Rows], answers: Sequence[Actions]
) -> None:
    # An environment that offers snapshots promises that its episodes repeat.
    findings = report.warnings if env.snapshot() is None else report.faults
    if difference := _replay(env, reports, answers, env.reset(EpisodeSeeds(0))):
        findings["seed"] = (
            f"The same seeds and actions gave other episodes: {difference}. Runs will not repeat "
            "or resume exactly. Does reset ignore its seed, or keep something of the last episode?"
        )
        return
    if _slots_interfere(env, reports):
        findings["shared buffer"] = (
            "A slot's episode depends on the other slots' actions. Do the copies share an array "
            "or a random generator?"
        )
        return
    half = len(answers) // 2
    _replay(env, reports[: half + 1], answers[:half], env.reset(EpisodeSeeds(0)))
    if (snapshot := deepcopy(env.snapshot())) is not None:
        env.reset(EpisodeSeeds(1))
        env.restore(snapshot)
        if difference := _replay(env, reports[half:], answers[half:], reports[half]):
            report.faults["snapshot"] = f"A restored snapshot goes on differently: {difference}."


def _replay(
    env: Environment, reports: Sequence[Rows], answers: Sequence[Actions], rows: Rows
) -> str | None:
    """Give ``answers`` again, up to the first report that differs from ``reports``."""
    for step, expected in enumerate(reports):
        now = _arrays(rows)
        for name, array in _arrays(expected).items():
            if not np.array_equal(array, now[name]):
                return f"'{name}' differs at step {step}"
        if step < len(answers):
            rows = env.step(deepcopy(answers[step]))
    return None


def _slots_interfere(env: Environment, reports: Sequence[Rows]) -> bool:
    """Play slot 0's first episode again, while the other slots act differently."""
    as_before, otherwise = np.random.default_rng(0), np.random.default_rng(1)
    rows = env.reset(EpisodeSeeds(0))
    for expected in reports:
        if not (0 in rows.slot and 0 in expected.slot):
            return False  # slots that don't move in lock-step can't be compared step by step
        here, there = (int((each.slot == 0).argmax()) for each in (rows, expected))
        now, before = _arrays(rows), _arrays(expected)
        if not all(np.array_equal(now[name][here], before[name][there]) for name in before):
            return True
        if here < rows.n_ended:
            break
        actions = _answer(env.spec, rows, otherwise)
        for part, earlier in zip(actions, _answer(env.spec, expected, as_before), strict=True):
            part[0] = earlier[0]
        rows = env.step(actions)
    return False
