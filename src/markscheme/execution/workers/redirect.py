"""Makes a worker process import from a copy of the project, however today's code is installed."""

import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from markscheme.usercode.paths import is_library


@dataclass(frozen=True)
class Redirect:
    """A finder for `sys.meta_path`. It lets the others find a module, and then takes the copy's instead."""

    today: str
    copy: str
    packages: Sequence[str] = ()  # the copy's folders from which a package is built
    hidden: Sequence[str] = ()  # installed modules that this version did not have

    def moved(self, path: str) -> str:
        """The same place in the copy. A path outside today's project stays as it is."""
        real = Path(os.path.realpath(path))
        in_copy = Path(path).is_relative_to(self.copy) or real.is_relative_to(self.copy)
        if real.is_relative_to(self.today) and Path(self.today).is_relative_to(self.copy):
            in_copy = False
        if in_copy or is_library(real) or not real.is_relative_to(self.today):
            return path
        return str(self.copy / real.relative_to(self.today))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = self._spec(name, path, target)
        if spec and spec.origin and name in self.hidden and not Path(spec.origin).is_relative_to(self.copy):
            raise ModuleNotFoundError(f"No module named {name!r}, which only the other side requires", name=name)
        if spec and spec.origin and spec.cached not in (None, spec.origin) and not is_library(spec.origin):
            # Python trusts bytecode whose source has the same size and the same whole second.
            with contextlib.suppress(OSError):
                if Path(spec.origin).stat().st_mtime_ns >= Path(str(spec.cached)).stat().st_mtime_ns:
                    Path(str(spec.cached)).unlink()
        return spec

    def _spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        found = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        package = name.partition(".")[0]
        if self.today == self.copy or package in sys.stdlib_module_names or package == "markscheme":
            return found
        built = None if path else PathFinder.find_spec(name, list(self.packages))
        built = built if built and built.origin else None
        if found is None:
            return built
        folders = found.submodule_search_locations
        moved_folders = None if folders is None else [self.moved(folder) for folder in folders]
        if not found.has_location or not found.origin:
            if folders is not None and moved_folders != list(folders):  # a namespace package
                found.submodule_search_locations = moved_folders
            return found
        if is_library(found.origin):  # today's package may be installed as a copy, by `pip install .`
            return built if built and (built.submodule_search_locations is None) == (folders is None) else found
        origin = self.moved(found.origin)
        if origin == found.origin:
            return found
        if Path(origin).exists():
            return spec_from_file_location(name, origin, submodule_search_locations=moved_folders)
        if built:
            return built
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
