"""Finds kinds of grader, variant and provider through entry points. Our own are declared in pyproject.toml."""

from collections.abc import Iterator
from functools import cache, cached_property
from importlib import metadata
from typing import Generic, TypeVar

from markscheme.core.settings import Invalid
from markscheme.core.text import shorten

T = TypeVar("T")


class Registry(Generic[T]):
    """The kinds under one entry-point group. Each is imported at its first use, so a broken one stops no other."""

    def __init__(self, group: str, base: type[T]) -> None:
        self._group = group
        self._base = base
        self._loaded: dict[str, type[T]] = {}

    @cached_property
    def built_in(self) -> dict[str, metadata.EntryPoint]:
        return {entry.name: entry for entry in _our_entry_points().select(group=self._group)}

    @cached_property
    def _installed(self) -> dict[str, metadata.EntryPoint]:
        """Reading every package's metadata takes time, so it is done only for a name that is not ours."""
        others = (entry for entry in metadata.entry_points(group=self._group) if entry.name not in self.built_in)
        return self.built_in | {entry.name: entry for entry in others}

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self._installed

    def __iter__(self) -> Iterator[str]:
        return iter(self._installed)

    def load(self, name: str) -> type[T]:
        """Raises Invalid, naming the package, if it cannot be loaded."""
        if name not in self._loaded:
            entry = self.built_in.get(name) or self._installed[name]
            try:
                kind = entry.load()
                if not (isinstance(kind, type) and issubclass(kind, self._base)):
                    raise TypeError(f"`{entry.value}` is not a subclass of {self._base.__name__}")
            except (Exception, SystemExit) as error:
                package = entry.dist.name if entry.dist else entry.module
                cause = shorten(f"{type(error).__name__}: {error}", 300).rstrip(".")
                message = f"the plug-in `{name}` of the package {package} cannot be loaded: {cause}."
                raise Invalid((), f"{message} Upgrade or reinstall that package.") from error
            self._loaded[name] = kind
        return self._loaded[name]

    def working(self) -> dict[str, type[T]]:
        """Every kind that loads, for listing."""
        kinds = {}
        for name in self:
            try:
                kinds[name] = self.load(name)
            except Invalid:
                continue
        return kinds


@cache
def _our_entry_points() -> metadata.EntryPoints:
    return metadata.distribution("markscheme").entry_points
