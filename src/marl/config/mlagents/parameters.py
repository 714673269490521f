"""``environment_parameters``: constants, samplers and curricula."""

from collections.abc import Sequence
from typing import Any, Literal

from marl.config.mlagents.section import Section

SMOOTHING = 0.25  # the weight that theirs gives the last value
Kind = Literal["uniform", "gaussian", "multirangeuniform", "constant"]


def translate_parameters(parameters: Section, behaviours: Sequence[str] | None) -> None:
    """With ``behaviours``, several learn, and a lesson follows one. If listed, one of those."""
    for name, placed in parameters.items.items():
        if "." in name or not name:
            raise parameters.refusal(name, "a parameter needs a name, with no dot in it.")
        value: Any
        remark = ""
        if isinstance(placed.value, dict) and "curriculum" in placed.value:
            value = _curriculum(parameters.section(name), behaviours)
            if any("until_progress" in lesson for lesson in value):
                remark = "as in ML-Agents, signal_smoothing has no effect on progress"
        else:
            value = _value(parameters, name)
        parameters.give(name, {f"env_parameters.{name}": value}, remark)


def _value(parent: Section, key: str) -> Any:
    if not (key in parent.items and isinstance(parent.items[key].value, dict)):
        return parent.get(key, float)
    sampler = parent.section(key)
    kind, given = sampler.get("sampler_type", Kind), sampler.section("sampler_parameters")
    seed = given.get("seed", int, -1, at_least=-1, below=2**31)
    seeded = {"seed": seed} if seed >= 0 else {}
    if kind == "constant":
        return given.get("value", float, 0.0)
    if kind == "gaussian":
        mean, deviation = given.get("mean", float, 1.0), given.get("st_dev", float, 1.0, at_least=0)
        return {"gaussian": [mean, deviation], **seeded}
    if kind == "uniform":
        low, high = given.get("min_value", float, 0.0), given.get("max_value", float, 1.0)
        if low > high:
            raise given.refusal("min_value", f"it is above max_value, which is {high:g}.")
        return {"uniform": [low, high], **seeded}
    ranges = given.get("intervals", tuple[tuple[float, ...], ...], [[0.0, 1.0]])
    if not ranges or any(len(ends) != 2 or ends[0] > ends[1] for ends in ranges):
        raise given.refusal("intervals", "expected [[low, high], ...].")
    return {"ranges": [list(ends) for ends in ranges], **seeded}


def _curriculum(parameter: Section, behaviours: Sequence[str] | None) -> list[dict[str, Any]]:
    items = parameter.items["curriculum"].value
    if not (parameter.has("curriculum") and isinstance(items, list) and items):
        raise parameter.refusal("curriculum", "expected a list of lessons, each behind a dash.")
    lessons = []
    for index, item in enumerate(items):
        lesson = parameter.section(f"curriculum[{index}]", item)
        ours = {"name": lesson.get("name", str), "value": _value(lesson, "value")}
        if lesson.has("completion_criteria"):
            gates = _gates(lesson.section("completion_criteria"), behaviours)
            if item is items[-1]:
                lesson.give("completion_criteria", {}, "the last lesson never ends")
            else:
                ours |= gates
        elif item is not items[-1]:
            lesson.get("completion_criteria", Any)  # refuses
        lessons.append(ours)
    return lessons


def _gates(criteria: Section, behaviours: Sequence[str] | None) -> dict[str, Any]:
    gates: dict[str, Any] = {}
    smooths = criteria.get("signal_smoothing", bool, True)
    if criteria.get("measure", Literal["progress", "reward"], "reward") == "progress":
        gates["until_progress"] = criteria.get("threshold", float, 0.0, at_least=0, at_most=1)
    else:
        gates["until_agent_return"] = criteria.get("threshold", float, 0.0)
        gates["smoothing"] = SMOOTHING * smooths
    gates["agent_episodes"] = criteria.get("min_lesson_length", int, 0, at_least=0, below=1e9)
    if criteria.get("require_reset", bool, False):
        gates["reset"] = True
    behaviour = criteria.get("behavior", str)
    if behaviours and behaviour not in behaviours:
        raise criteria.refusal("behavior", f"the file's behaviours are {', '.join(behaviours)}.")
    return gates if behaviours is None else gates | {"behaviour": behaviour}
