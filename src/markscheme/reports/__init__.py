"""One view of a result (`view.py`, `case_view.py`), and its renderings, which decide nothing and read no store."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markscheme.reports.view import Report


@dataclass(frozen=True)
class ReportFormat:
    function: str  # by name, so that the command line starts without importing it
    suffixes: tuple[str, ...] = ()  # of an `--out` file that gets this format by default

    def render(self, report: "Report") -> str:
        render: Callable[[Report], str] = resolve_name(self.function)
        return render(report)


FORMATS = {
    "md": ReportFormat("markscheme.reports.markdown:render", (".md",)),
    "summary": ReportFormat("markscheme.reports.markdown:render_summary"),
    "html": ReportFormat("markscheme.reports.html:render", (".html", ".htm")),
    "junit": ReportFormat("markscheme.reports.junit:render", (".xml",)),
}
