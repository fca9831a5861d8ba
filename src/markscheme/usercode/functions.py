"""Finds a function by its name, looking beside the eval file first, and imports it again after an edit."""

import asyncio
import atexit
import contextlib
import hashlib
import importlib
import inspect
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from markscheme.core.errors import MarkschemeError, suggest
from markscheme.usercode.callables import given
from markscheme.usercode.paths import is_library, project_folder

_MOST_FILES = 1000
_HASHED_BYTES = 10_000_000
_recording: list["FilesRead"] = []
_inside = threading.local()


T = TypeVar("T")


class FilesRead:
    """Leaves out hidden files such as `.env`, and files that are also written, such as logs and caches."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._project = project_folder(root)
        self._seen: dict[Path, str | None] = {}

    @property
    def versions(self) -> dict[str, str]:
        """The version of each file when it was first read, by its path from the eval's folder."""
        return {os.path.relpath(path, self._root): found for path, found in self._seen.copy().items() if found}

    def opened(self, path: Path, written: bool) -> None:
        if path.suffix == ".pyc" and not written:
            path = Path(source_from_cache(path))
        if not path.is_relative_to(self._project) or is_library(path):
            return
        if written:
            self._seen[path] = None
        elif path not in self._seen and len(self._seen) < _MOST_FILES:
            hidden = any(part.startswith(".") for part in Path(os.path.relpath(path, self._root)).parts if part != "..")
            if not hidden:
                self._seen[path] = version_of(path)


@contextlib.contextmanager
def recording(root: Path) -> Iterator[FilesRead]:
    """Sees every thread of this process."""
    _listen()
    _recording.append(files := FilesRead(root))
    try:
        yield files
    finally:
        _recording.remove(files)


def version_of(path: Path) -> str | None:
    """None unless it is a file that can be read."""
    with contextlib.suppress(OSError):
        if path.is_file():
            stat = path.stat()
            if stat.st_size > _HASHED_BYTES:
                return f"{stat.st_size}-{stat.st_mtime_ns}"
            return hashlib.sha256(path.read_bytes()).hexdigest()[:24]
    return None


def edited(root: Path, versions: Mapping[str, str]) -> list[str]:
    return [name for name, version in versions.items() if version_of(root / name) != version]


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event != "open" or not _recording or isinstance(args[0], int) or getattr(_inside, "hook", False):
        return
    _inside.hook = True
    try:
        with contextlib.suppress(OSError, ValueError, TypeError):  # an error here would fail the user's `open`
            path = Path(os.path.abspath(os.fsdecode(args[0])))  # noqa: PTH100 - resolve() would follow links
            for files in _recording.copy():
                files.opened(path, written=bool(args[2] & (os.O_WRONLY | os.O_RDWR)))
    finally:
        _inside.hook = False


@dataclass(eq=False)
class Imports:
    """The user's modules that were imported for one eval folder, and the files that importing them read."""

    root: Path
    added_to_path: bool = False
    modules: set[str] = field(default_factory=set)
    files: dict[str, str] = field(default_factory=dict)


_LOCK = threading.RLock()
_imports = Imports(Path())


def _well_formed(name: str) -> str:
    if not re.fullmatch(r"[\w.]+:[\w.]+", name) or name.startswith(".") or ".py:" in name:
        raise ValueError(f"`{name}` should be `module:function`, such as `my_agent:answer` for my_agent.py")
    return name


class _WellFormed:
    """Pydantic's AfterValidator, without importing pydantic in a worker process."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(_well_formed, handler(source))


FunctionName = Annotated[str, _WellFormed()]


def import_path(root: Path) -> list[str]:
    """`sys.path` for the eval in `root`, without the folder of another eval that this process has read."""
    other = str(_imports.root) if _imports.added_to_path and _imports.root != root else None
    return [entry for entry in sys.path if entry != other]


def load_function(root: Path, name: str) -> Callable[..., Any]:
    """Import `name` as it is on disk now."""
    if in_eval := given(name):
        return in_eval.function
    module_name, _, attributes = name.partition(":")
    current_imports(root)
    found: Any = sys.modules.get(module_name) or importing(root, name, lambda: importlib.import_module(module_name))
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            functions = [key for key, value in vars(found).items() if inspect.isfunction(value)]
            raise MarkschemeError(f"`{module_name}` has no `{attribute}`. {suggest(attribute, functions)}")
        found = getattr(found, attribute)
    if not callable(found):
        raise MarkschemeError(f"`{name}` is not a function.")
    return found  # type: ignore[no-any-return]


def current_imports(root: Path) -> Imports:
    """Forgets all of them if one is out of date: a notebook outlives edits, and may move on to another eval."""
    global _imports
    with _LOCK:
        if _imports.root != root or edited(root, _imports.files):
            for name in _imports.modules:
                # Python trusts bytecode whose source has the same size and the same whole second.
                if cached := getattr(sys.modules.pop(name, None), "__cached__", None):
                    Path(cached).unlink(missing_ok=True)
            if _imports.added_to_path and str(_imports.root) in sys.path:
                sys.path.remove(str(_imports.root))
            _imports = Imports(root, added_to_path=str(root) not in sys.path)
        if str(root) in sys.path:
            sys.path.remove(str(root))
        sys.path.insert(0, str(root))
        return _imports


def importing(root: Path, name: str, work: Callable[[], T]) -> T:
    """Do `work`, which imports the user's code, and remember what it imported. `name` is for the error."""
    importlib.invalidate_caches()
    with _tracking(root):
        try:
            return _outside_the_loop(work)
        except MarkschemeError:
            raise
        except (Exception, SystemExit) as error:
            hint = f" Modules are looked for in {root}." if isinstance(error, ModuleNotFoundError) else ""
            raise MarkschemeError(f"Cannot import `{name}`: {type(error).__name__}: {error}.{hint}") from error


@contextlib.contextmanager
def _tracking(root: Path) -> Iterator[None]:
    """Remembers which of the user's modules are imported meanwhile, so that they are imported anew after an edit."""
    imports = current_imports(root)
    before = set(sys.modules)
    with recording(root) as files:
        try:
            yield
        finally:
            project = project_folder(root)
            for module in set(sys.modules) - before:
                file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
                if file.suffix == ".py" and file.is_relative_to(project) and not is_library(file):
                    imports.modules.add(module)
            imports.files = files.versions | imports.files


def _outside_the_loop(work: Callable[[], T]) -> T:
    """A module may call asyncio.run() as it loads, which it cannot do in a thread whose loop is running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        running = False
    else:
        running = True
    if not running:
        return work()
    done: Future[T] = Future()

    def run() -> None:
        asyncio.set_event_loop(_spare_loop())
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return done.result()
    except ValueError as error:
        if "main thread" not in str(error):
            raise
    return work()  # it sets a signal handler, which Python allows only in the main thread


@cache
def _spare_loop() -> asyncio.AbstractEventLoop:
    """For a module that calls asyncio.get_event_loop() as it loads."""
    loop = asyncio.new_event_loop()
    atexit.register(loop.close)
    return loop
