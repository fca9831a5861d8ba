"""The open project behind the app: its runs and cached results. A run's name is never read as a path."""

from collections.abc import Hashable, Sequence

from markscheme.api.comparisons.case_listing import CaseListing
from markscheme.api.comparisons.results import assemble, compare_runs
from markscheme.api.project import Project, open_project
from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Run
from markscheme.core.results import Result
from markscheme.explain.history import finished_runs
from markscheme.jobs.stored_results import keep_tables_in_memory
from markscheme.labels.labels_file import EvalLabels
from markscheme.store import runs
from markscheme.store.cache import Recent, state_around, state_of
from markscheme.store.labels import labels_state
from markscheme.store.revisions import count_members
from markscheme.web.kept_suite import KeptSuite


class ProjectView:
    """Stored runs stay in view while the eval file has a mistake in it."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.workspace = open_project(project)
        if not project.path.is_file() and not project.db:
            self.workspace.document()  # says that there is none, and what to do
        # Given its store by name, a project opens it without reading the eval file.
        self.db = open_project(
            Project(project.path, project.db or str(self.workspace.make_folder() / "store.db"))
        ).open_store()
        self._eval: str | None = None
        self._listings = Recent[CaseListing](2)
        self._results = Recent[Result](8)
        self.suite = KeptSuite(self.workspace.config)
        self._suite_sizes = Recent[int](200)
        keep_tables_in_memory(self.db)

    @property
    def eval(self) -> str | None:
        """The eval's name, or the last that could be read. With none, every run in the store is in view."""
        try:
            name = self.workspace.name
            if name != self._eval and not runs.list_runs(self.db, name, limit=1):
                self.workspace.config()  # a name with no runs may be a result of the mistake
            self._eval = name
        except MarkschemeError:
            pass
        return self._eval

    @property
    def labels(self) -> EvalLabels:
        """Raises MarkschemeError while the eval file or the labels file has a mistake in it."""
        self.workspace.sync_labels(self.db)
        return EvalLabels(self.db, self.eval, self.workspace.labels_file)

    def run(self, name: str) -> Run:
        return runs.find_run(self.db, self.eval, name)

    def pair(self, run: str, baseline: str | None) -> tuple[Run, Run | None]:
        return self.run(run), self.run(baseline) if baseline else None

    def suite_size(self, run: Run) -> int:
        """The number of cases in the run's suite, of which it may cover only some."""
        return self._suite_sizes.get(run.suite, None, lambda: count_members(self.db, run.suite))

    def runs(self, names: Sequence[str]) -> list[Run]:
        """With no names, the latest finished run of each variant, oldest first."""
        if names:
            return list({run.id: run for run in map(self.run, names)}.values())
        latest: dict[str, Run] = {}
        for item in sorted(finished_runs(self.db, self.eval), key=lambda item: not item.has_all_cases):
            latest.setdefault(item.run.variant, item.run)
        return list(latest.values())[::-1]

    def result(self, run: Run, baseline: Run | None) -> Result:
        def build() -> Result:
            return compare_runs(self.db, baseline, run) if baseline else assemble(self.db, [(None, run)])

        return self._results.get(*self._cache_key(run, baseline), build)

    def listing(self, run: Run, baseline: Run | None) -> CaseListing:
        def build() -> CaseListing:
            comparison = self.result(run, baseline).comparisons[0] if baseline else None
            return CaseListing(self.db, run, baseline, comparison)

        return self._listings.get(*self._cache_key(run, baseline), build)

    def _cache_key(self, run: Run, baseline: Run | None) -> tuple[Hashable, object]:
        both = [run, baseline] if baseline else [run]
        states = [(item, state_of(self.db, item), labels_state(self.db, item)) for item in both]
        return tuple(item.id for item in both), [state_around(self.db, run), *states]
