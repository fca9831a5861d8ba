"""The eval's suite, kept in memory between requests. Reading 10,000 cases takes half a second."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from markscheme.core.values import Case
from markscheme.spec.config import Config
from markscheme.spec.files import file_stamp, files_being_read
from markscheme.spec.suite import Suite, load_suite

_MOST_BYTES = 50_000_000  # of the files; a larger suite is read each time


@dataclass
class _SuiteInMemory(Suite):
    held: list[Case] = field(default_factory=list)

    def cases(self) -> Iterator[Case]:
        return iter(self.held)


class KeptSuite:
    """It is read again when the eval, or any file that it was read from, has changed."""

    def __init__(self, read_config: Callable[[], Config]) -> None:
        self._read_config = read_config
        self._lock = threading.Lock()
        self._suite: Suite | None = None
        self._stamps: dict[Path, object] = {}

    def load(self, config: Config) -> Suite:
        with self._lock:
            is_unchanged = all(file_stamp(path) == stamp for path, stamp in self._stamps.items())
            if self._suite and self._suite.config.document is config.document and is_unchanged:
                return self._suite
            self._suite = None
            self._stamps = {}
            token = files_being_read.set(self._stamps)
            try:
                suite = load_suite(self._read_config())  # read here, so that the eval's own includes are noted
            finally:
                files_being_read.reset(token)
            if sum(path.stat().st_size for path in self._stamps if path.is_file()) <= _MOST_BYTES:
                suite = _SuiteInMemory(**vars(suite), held=list(suite.cases()))
                self._suite = suite
            return suite
