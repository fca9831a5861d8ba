"""Tells which kind of grader a mapping describes.

An entry point is named for a check (`equals`, for `{check: equals}`), for the key that marks another grader
(`rubric`), or for a key and its value (`citations.support`).
"""

from collections.abc import Iterable
from typing import Any

from markscheme.core.errors import nearest, suggest
from markscheme.core.settings import Invalid, unknown_key
from markscheme.graders.base import Grader, NamedGrader
from markscheme.graders.checks.base import Check
from markscheme.usercode.registry import Registry

GRADERS = Registry("markscheme.graders", Grader)
# A rubric may have no text of its own.
_IMPLY_A_RUBRIC = {"spec", "scores", "judge_prompt"}


def checks() -> dict[str, type[Check]]:
    return {name: kind for name, kind in GRADERS.working().items() if issubclass(kind, Check)}


def read_check(data: dict[str, Any]) -> Check:
    name = str(data["check"])
    if name not in GRADERS or not issubclass(kind := GRADERS.load(name), Check):
        raise Invalid(("check",), f"`{name}` is not a check. {suggest(name, checks())}")
    return kind.read(data)


def read_grader(data: Any) -> Grader:
    if not isinstance(data, dict):
        raise Invalid((), 'a grader is a mapping, such as {check: equals} or {must: "The answer ..."}.')
    keys = ["check"] * ("check" in data) + _kind_keys(data, GRADERS.built_in)
    if len(keys) > 1:
        routed = " To have a check decide a criterion, write `by: {check: ...}`." if "check" in keys else ""
        raise Invalid((keys[1],), f"a grader cannot be both `{keys[0]}` and `{keys[1]}`.{routed}")
    keys = keys or _kind_keys(data, GRADERS) or ["rubric"] * bool(data.keys() & _IMPLY_A_RUBRIC)
    if not keys:
        raise _no_kind(data)
    key = keys[0]
    if key == "check":
        return read_check(data)
    if key in GRADERS.built_in or (name := f"{key}.{data[key]}") not in GRADERS:
        name = key
    if name not in GRADERS:
        values = [f"`{name.partition('.')[2]}`" for name in GRADERS if name.startswith(f"{key}.")]
        raise Invalid((key,), f"it should be {', '.join(values[:-1])} or {values[-1]}.")
    return GRADERS.load(name).read(data)


def _kind_keys(data: dict[str, Any], names: Iterable[str]) -> list[str]:
    """The keys that mark a kind. A check's name is no such key: a rubric has `steps` too."""
    present = (name for name in names if name.partition(".")[0] in data)
    return list(dict.fromkeys(name.partition(".")[0] for name in present if not issubclass(GRADERS.load(name), Check)))


def _no_kind(data: dict[str, Any]) -> Invalid:
    others = (name for name, kind in GRADERS.working().items() if not issubclass(kind, Check))
    known = list(dict.fromkeys(["check", *(name.partition(".")[0] for name in others)]))
    for key in data:
        if "：" in key or nearest(key, known):
            return Invalid((key,), unknown_key(key, known, data[key]))
    return Invalid((), f"a grader needs one of these keys: {', '.join(known)}.")


def runs_users_code(named: NamedGrader) -> bool:
    """Such a grader may give another result though its settings are the same, so its stored judgments never stand."""
    is_a_plugin = not type(named.grader).__module__.startswith("markscheme.")
    judge = named.judge.model if named.judge else ""
    return is_a_plugin or judge.startswith("python:") or _names_users_code(named.grader.written())


def _names_users_code(settings: Any) -> bool:
    if isinstance(settings, list):
        return any(map(_names_users_code, settings))
    if not isinstance(settings, dict):
        return False
    check = str(settings.get("check", "equals"))
    if check in ("python", "javascript") or check not in GRADERS.built_in or "python:" in str(settings.get("judge")):
        return True
    return _names_users_code([settings.get("by"), settings.get("combine")])
