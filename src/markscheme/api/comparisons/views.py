"""A result as a DataFrame, and as a notebook shows it."""

import io
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from markscheme.core.errors import MarkschemeError
from markscheme.core.results import Result
from markscheme.reports import markdown
from markscheme.reports.export import attempt_lines, flat_row
from markscheme.reports.terminal import Screen, show_result
from markscheme.store.database import Database
from markscheme.store.records import read_records
from markscheme.store.runs import find_run


@dataclass(eq=False)
class StoredViews:
    url: sa.URL  # not the open store, so that a result can be pickled

    def __eq__(self, other: object) -> bool:
        """Two results are equal whichever store they came from, or if one was read from JSON."""
        return other is None or isinstance(other, StoredViews)

    def __hash__(self) -> int:
        return 0

    def table(self, result: Result) -> Any:
        try:
            import pandas as pd
        except ImportError:
            raise MarkschemeError("`to_pandas` needs pandas: pip install pandas") from None
        db = Database(self.url)
        try:
            runs = [find_run(db, None, run.id) for run in result.runs]
            return pd.DataFrame([flat_row(run, line) for run in runs for line in attempt_lines(read_records(db, run))])
        finally:
            db.close()

    def html(self, result: Result) -> str:
        from markdown_it import MarkdownIt

        parser = MarkdownIt("commonmark", {"html": False}).enable("table")
        # The class keeps a notebook from reading the text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{parser.render(markdown.summary(result))}</div>'

    def text(self, result: Result) -> str:
        show_result(Screen(shown := io.StringIO()), result)
        return shown.getvalue()
