"""Finds a function by `module:function`, looking beside the eval file first."""

import asyncio
import importlib
import inspect
import re
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from markscheme.core.errors import MarkschemeError, suggest

_LOCK = threading.RLock()
_imported: dict[str, tuple[Path, int]] = {}  # the user's modules: file and modification time


def _well_formed(name: str) -> str:
    if not re.fullmatch(r"[\w.]+:[\w.]+", name) or name.startswith(".") or ".py:" in name:
        raise ValueError(f"`{name}` should be `module:function`, such as `my_agent:answer` for my_agent.py")
    return name


FunctionName = Annotated[str, AfterValidator(_well_formed)]


def load_function(root: Path, name: str) -> Callable[..., Any]:
    """Import `name` as it is on disk now."""
    module_name, _, attributes = name.partition(":")
    with _LOCK:
        _forget_stale(root)
        if str(root) in sys.path:
            sys.path.remove(str(root))
        sys.path.insert(0, str(root))
        importlib.invalidate_caches()
        before = set(sys.modules)
        # A module may call asyncio.run() as it loads, which it could not do inside our loop.
        ours = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            found: Any = importlib.import_module(module_name)
        except (Exception, SystemExit) as error:
            hint = f" Modules are looked for in {root}." if isinstance(error, ModuleNotFoundError) else ""
            raise MarkschemeError(f"Cannot import `{name}`: {type(error).__name__}: {error}.{hint}") from error
        finally:
            asyncio._set_running_loop(ours)
            _remember(root, set(sys.modules) - before)
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            functions = [key for key, value in vars(found).items() if inspect.isfunction(value)]
            raise MarkschemeError(f"`{module_name}` has no `{attribute}`. {suggest(attribute, functions)}")
        found = getattr(found, attribute)
    if not callable(found):
        raise MarkschemeError(f"`{name}` is not a function.")
    return found  # type: ignore[no-any-return]


def _remember(root: Path, names: set[str]) -> None:
    for name in names:
        file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        top = root / name.partition(".")[0]
        if file.suffix == ".py" and (file.is_relative_to(top) or file == top.with_suffix(".py")):
            _imported[name] = (file, file.stat().st_mtime_ns)


def _forget_stale(root: Path) -> None:
    """A notebook outlives edits to the user's code, and may move on to another eval's `agent.py`."""
    if all(
        file.is_relative_to(root) and file.exists() and file.stat().st_mtime_ns == modified
        for file, modified in _imported.values()
    ):
        return
    for name in _imported:
        module = sys.modules.pop(name, None)
        # Python trusts bytecode whose source has the same size and the same whole second.
        if cached := getattr(module, "__cached__", None):
            Path(cached).unlink(missing_ok=True)
    _imported.clear()
