"""A project held open for people to browse. Names that come through here are never taken for paths."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from pydantic import ConfigDict

from markscheme.analysis.results import Result
from markscheme.analysis.sheet import Marked
from markscheme.api.project import Project, open_project
from markscheme.api.results import assemble, compare_runs
from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Run
from markscheme.core.settings import Settings
from markscheme.reports.html.cases import Listing
from markscheme.store import runs
from markscheme.store.changes import state_around, state_of
from markscheme.store.derived import load_marked

T = TypeVar("T")


class Body(Settings):
    """What a request may hold. Any other key is refused."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns when one is built as late as its first request


class _Recent(Generic[T]):
    """The few values that were last asked for. Each is built again when its state changes."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._held: OrderedDict[Hashable, tuple[object, T]] = OrderedDict()

    def get(self, key: Hashable, state: object, build: Callable[[], T]) -> T:
        held = self._held.get(key)
        if held is None or held[0] != state:
            held = state, build()
        with self._lock:
            self._held[key] = held
            self._held.move_to_end(key)
            if len(self._held) > self._size:
                self._held.popitem(last=False)
        return held[1]


class View:
    """Stored runs stay in view while the eval file has a mistake in it."""

    def __init__(self, project: Project) -> None:
        self.project, self.workspace = project, open_project(project)
        if not project.path.is_file() and not project.db:
            self.workspace.document()  # says that there is none, and what to do
        # Given its store by name, a project opens it without reading the eval file.
        self.db = open_project(
            Project(project.path, project.db or str(self.workspace.make_folder() / "store.db"))
        ).store
        self._eval: str | None = None
        self._sheets, self._listings, self._results = _Recent[Marked](4), _Recent[Listing](2), _Recent[Result](8)

    @property
    def eval(self) -> str | None:
        """The eval's name, or the last that could be read. With none, every run in the store is in view."""
        try:
            name = self.workspace.name
            if name != self._eval and not runs.list_runs(self.db, name, limit=1):
                self.workspace.config()  # a name with no runs may come of the mistake
            self._eval = name
        except MarkschemeError:
            pass
        return self._eval

    def run(self, name: str) -> Run:
        return runs.find_run(self.db, self.eval, name)

    def runs(self, names: Sequence[str]) -> list[Run]:
        """With no names, the latest finished run of each variant, oldest first."""
        if names:
            return list({run.id: run for run in map(self.run, names)}.values())
        latest: dict[str, Run] = {}
        for run in runs.list_runs(self.db, self.eval, limit=200):
            if run.status == "finished":
                latest.setdefault(run.variant, run)
        return list(latest.values())[::-1]

    def marked(self, run: Run) -> Marked:
        return self._sheets.get(run.id, state_of(self.db, run), lambda: load_marked(self.db, run))

    def result(self, run: Run, baseline: Run | None) -> Result:
        def build() -> Result:
            return compare_runs(self.db, baseline, run) if baseline else assemble(self.db, [run], None)

        return self._results.get(*self._address(run, baseline), build)

    def listing(self, run: Run, baseline: Run | None) -> Listing:
        def build() -> Listing:
            if baseline is None:
                return Listing(self.marked(run))
            return Listing(self.marked(run), self.marked(baseline), self.result(run, baseline).comparisons[0])

        return self._listings.get(*self._address(run, baseline), build)

    def _address(self, run: Run, baseline: Run | None) -> tuple[Hashable, object]:
        both = [run, baseline] if baseline else [run]
        return tuple(item.id for item in both), [state_around(self.db, run), *(state_of(self.db, i) for i in both)]
