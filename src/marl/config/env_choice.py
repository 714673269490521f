"""The environment's file, where ``env`` is given more than once.

In PyMARL, ``--env-config`` names the file, and ``env=`` changes only that one line of it.
"""

from marl.config import presets
from marl.config.coerce import is_nothing
from marl.config.pymarl_envs import ENV_MARKS, KWARGS, RENAMED_ENVS, is_foreign
from marl.config.sources import COMMAND_LINE, Entry, Layer, merge


def choose_environment(given: Layer, algorithm: Layer) -> tuple[presets.Preset, str, list[str]]:
    """Its preset, what the user's file or command called it, and notices.

    Takes ``env`` out of both layers.
    """
    in_algorithm, typed = algorithm.pop("env", None), given.pop("env", None)
    words = [entry for entry in (in_algorithm, *(typed.replaces if typed else ()), typed) if entry]
    if not words:
        return presets.Preset({}, None), "", []
    *earlier, last = words
    our_name = RENAMED_ENVS.get(str(last.value), last.value)
    preset = presets.load_environment(Entry(our_name, last.origin, last.by_user))
    env = str(preset.layer["env"].value)
    known_as = "gymma" if preset.shipped_as == "gymma" else ""
    notices = []
    for choice in earlier:
        if choice.value == last.value:
            continue
        if not presets.is_users_file("envs", choice):
            if choice.origin != COMMAND_LINE and is_foreign(str(choice.value)):
                known_as = str(choice.value)  # a line of their config.json
            continue
        users = presets.load_file("envs", choice)
        file = users.layer
        name = str(file["env"].value) if "env" in file else ""
        is_theirs = not name or is_foreign(name) or any(mark in file for mark in ENV_MARKS)
        if presets.is_users_file("envs", last) or not (is_theirs or env in (name, "pymarl")):
            notices.append(presets.replaced(choice, last))
            continue
        layer = merge(preset.layer, file, {"env": preset.layer["env"]})
        own = {key: entry for key, entry in users.own.items() if key != "env"}
        preset = users._replace(layer=layer, shipped_as=None, defaults={}, own=own)
        known_as = name or known_as
    if env == "pymarl" and is_foreign(known_as):
        _keep_their_key(given, merge(preset.layer, algorithm))
    return preset, known_as, notices


def _keep_their_key(given: Layer, files: Layer) -> None:
    """``env_args.key`` names the class here, but in their file it is one of its arguments."""
    if ours := given.get("env_args.key"):
        for theirs in (*reversed(ours.replaces), files.get("env_args.key")):
            if theirs and theirs.origin != COMMAND_LINE and theirs.value != ours.value:
                if not is_nothing(theirs.value):
                    given.setdefault(f"{KWARGS}.key", theirs)
                return
