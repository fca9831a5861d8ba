"""The results of several evals that one command ran, and their one summary."""

from collections.abc import Sequence
from xml.etree import ElementTree

from pydantic import Field, computed_field

from markscheme.core.results import Result, Value
from markscheme.core.text import counted, shorten
from markscheme.reports import markdown, terminal
from markscheme.reports.terminal import Screen

WORST_FIRST = ("error", "regressed", "inconclusive", "ok")


class EvalOutcome(Value):
    path: str
    result: Result | None = None
    error: str | None = Field(None, description="Why it could not be run.")
    made: list[str] = Field([], exclude=True)  # the runs that this command paid for

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        return self.result.verdict if self.result else "error"

    @property
    def reason(self) -> str:
        if not self.result:
            return self.error or ""
        deciding = (item.summary for item in self.result.gated if item.verdict == self.result.verdict)
        return self.result.stopped or next(deciding, "")


class SeveralResults(Value):
    evals: list[EvalOutcome]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        return min((item.verdict for item in self.evals), key=WORST_FIRST.index)

    @property
    def exit_code(self) -> int:
        return max(item.result.exit_code if item.result else 2 for item in self.evals if item.verdict == self.verdict)

    @property
    def heading(self) -> str:
        return f"{counted(len(self.evals), 'eval')}: {self.verdict}"


def show(screen: Screen, results: SeveralResults) -> None:
    for item in results.evals:
        if item.result:
            result = item.result.model_copy(update={"eval": item.path})
            terminal.show_result(screen, result)
            terminal.show_spending(screen, result, item.made)
            terminal.show_next_step(screen, result)
            screen.line()
    screen.line(results.heading)
    width = max(len(item.path) for item in results.evals)
    for item in results.evals:
        screen.line(f"{item.verdict:<12}  {item.path:<{width}}  {item.reason}", indent=2)


def summary(results: SeveralResults) -> str:
    """Markdown that fits one comment. It has the details of the evals that are not ok, the worst first."""
    worst_first = sorted(results.evals, key=lambda item: WORST_FIRST.index(item.verdict))
    rows = ["| Eval | Verdict | Why |", "|---|---|---|"]
    for item in worst_first:
        rows.append(f"| {markdown.escape(item.path)} | {item.verdict} | {markdown.escape(shorten(item.reason, 200))} |")
    text = f"## {results.heading}\n\n" + "\n".join(rows) + "\n"
    for item in worst_first:
        if item.result and item.verdict != "ok":
            details = markdown.summary(item.result.model_copy(update={"eval": item.path}))
            if len(text) + len(details) > markdown.SUMMARY_CHARS:
                return text[: markdown.SUMMARY_CHARS] + "\nThe rest is in the full reports.\n"
            text += f"\n{details}"
    return text


def joined_junit(reports: Sequence[tuple[str, str]]) -> str:
    """Each is an eval's path and its report. Evals in two folders may have one name, so the path names the tests."""
    whole = ElementTree.Element("testsuites", name="markscheme")
    for path, report in reports:
        for suite in ElementTree.fromstring(report):
            suite.set("name", f"{path}: {suite.get('name')}")
            for test in suite:
                test.set("classname", f"{path}: {test.get('classname')}")
            whole.append(suite)
    for count in ("tests", "failures", "errors"):
        whole.set(count, str(sum(int(suite.get(count, 0)) for suite in whole)))
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(whole, encoding="unicode") + "\n"
