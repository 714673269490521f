"""Which arguments the constructor of a user's class takes."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def asks_for(factory: Callable[..., Any], name: str) -> bool:
    """It names the argument, reads it from its ``**kwargs``, or hands those to a base that does."""
    bases = inspect.getmro(factory) if isinstance(factory, type) else ()
    inits = [vars(base)["__init__"] for base in bases[:-1] if "__init__" in vars(base)]
    for function in inits or [factory]:
        if name in inspect.signature(function).parameters:
            return True
        if not (rest := _rest(function)):
            return False
        source = ""
        with suppress(OSError, TypeError):  # it has none
            source = inspect.getsource(function)
        if re.search(rf"""\b{rest}(\[|\.get\(|\.pop\()\s*["']{name}["'](?!\]\s*=[^=])""", source):
            return True
        sets_it = re.search(rf"""\b{name}["']?\]?\s*[=:,]""", source)
        if sets_it or not re.search(rf"__init__\([^)]*\*\*{rest}\b", source):
            return False
    return False


def accepts(factory: Callable[..., Any], name: str) -> bool:
    return bool(_rest(factory)) or name in inspect.signature(factory).parameters


def makes_env(component: Any) -> bool:
    """Whether it is to be called with ``env_args``, and not with settings or as PyMARL's are."""
    if not callable(component) or hasattr(component, "get_env_info"):
        return False
    if not hasattr(component, "Settings"):
        return True
    parameters = inspect.signature(component).parameters.values()
    return all(p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) for p in parameters)


def _rest(function: Callable[..., Any]) -> str:
    """The name of its ``**kwargs``, if any."""
    parameters = inspect.signature(function).parameters.values()
    return next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), "")
