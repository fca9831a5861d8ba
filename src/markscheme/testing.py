"""Evals as pytest tests: `assert_no_regression`, and the plug-in that collects an `Eval` from a test module.

pytest imports this file in every project that has markscheme installed, so the rest is imported only when it is used.
"""

import dis
import functools
import io
import sys
from collections.abc import Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any

from markscheme.core.errors import MarkschemeError

if TYPE_CHECKING:
    import pytest

    from markscheme.api.project import ProjectLike
    from markscheme.core.results import Result
    from markscheme.spec.python_eval import Eval

__all__ = ["assert_no_regression"]

_baselines: list[str | None] = [None]  # the last is the `--markscheme-baseline` of the pytest that is running


def assert_no_regression(eval: "Result | ProjectLike" = None, **options: Any) -> "Result":
    """Run an eval, or take a result, and fail with the comparison's table unless the verdict is `ok`.

    `options` are those of `markscheme.run`. An inconclusive result fails too: it has not shown that all is well.
    It is an error if there is no baseline and the gate has no `min` or `max`, since such a test could never fail.
    """
    __tracebackhide__ = True
    from markscheme.api.comparisons.run import run
    from markscheme.core.results import Result
    from markscheme.reports.terminal import Screen, show_result

    result = eval if isinstance(eval, Result) else run(eval, **{"baseline": _baselines[-1], **options})
    if result.verdict != "ok":
        shown = io.StringIO()
        show_result(Screen(shown), result)
        reason = result.stopped or next(item.summary for item in result.gated if item.verdict == result.verdict)
        raise AssertionError(f"{result.verdict}: {reason}\n\n{shown.getvalue()}")
    if not result.comparisons and not any(item.has_limits for item in result.runs):
        raise MarkschemeError(
            f"The eval `{result.eval}` has no baseline to be compared with and no `min` in its gate, so this test "
            "could never fail. Give pytest `--markscheme-baseline git:main`, or add a second variant, or set "
            "gate: {metrics: {pass_rate: {min: 0.9}}}"
        )
    return result


def pytest_addoption(parser: "pytest.Parser") -> None:
    parser.getgroup("markscheme").addoption(
        "--markscheme-baseline", metavar="git:REF", help="Compare each eval with this revision, run or baseline file."
    )


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line("markers", "markscheme: an Eval that was collected from a test module")
    _baselines.append(config.getoption("markscheme_baseline"))
    config.add_cleanup(_baselines.pop)  # type: ignore[arg-type]


def pytest_pycollect_makeitem(collector: "pytest.Module | pytest.Class", name: str, obj: object) -> Any:
    """An Eval that the module's own functions use is left to them, so it is not run and paid for twice."""
    evals = sys.modules.get("markscheme.spec.python_eval")
    if evals is None or not isinstance(obj, evals.Eval) or name.startswith("_"):
        return None
    if name in _names_used(collector.obj):
        return None
    item = _gate_test().from_parent(collector, name=f"{name}[gate]", eval=obj)
    item.add_marker("markscheme")
    return item


def _names_used(holder: object) -> Iterator[str]:
    """The global names in a module's functions and test classes."""
    for name, value in vars(holder).items():
        code = getattr(vars(value).get("__wrapped__", value), "__code__", None) if _is_function(value) else None
        if isinstance(code, CodeType):
            yield from _names_in(code)
        elif isinstance(value, type) and name.startswith("Test"):
            yield from _names_used(value)


def _is_function(value: object) -> bool:
    """A fixture is an object that wraps one."""
    return callable(value) and not isinstance(value, type) and hasattr(value, "__dict__")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


@functools.cache
def _gate_test() -> Any:
    """A class, made here because `assert_no_regression` also works without pytest."""
    import pytest

    class GateTest(pytest.Item):
        def __init__(self, *, eval: "Eval", **options: Any) -> None:
            super().__init__(**options)
            self._eval = eval

        def runtest(self) -> None:
            others = [item._eval for item in self.session.items if isinstance(item, GateTest)]
            own = self._eval
            if any(other is not own and (other.file, other.name) == (own.file, own.name) for other in others):
                raise MarkschemeError(f"Two evals of this file are called `{own.name}`. Give each a name of its own.")
            assert_no_regression(own)

        def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
            is_ours = isinstance(excinfo.value, AssertionError | MarkschemeError)
            return str(excinfo.value) if is_ours else super().repr_failure(excinfo, style)

        def reportinfo(self) -> tuple[Any, int, str]:
            return self.path, 0, self.name

    return GateTest
