"""Runs the user's Python functions, so that one that hangs or raises harms only its own attempt.

A function is named by a string: `module:function`, `Eval:PATH` for a callable given to an `Eval`, or either of
them followed by `@NAME` for one that runs in a worker process. Workers import this package, so it imports no library.
"""

from markscheme.usercode.functions import FunctionName, load_function
from markscheme.usercode.results import Arguments, FunctionCall, FunctionResult, FunctionRunner, Memory
from markscheme.usercode.source import source_of
from markscheme.usercode.threads import ThreadRunner
from markscheme.usercode.workers import require_function

__all__ = [
    "Arguments", "FunctionCall", "FunctionName", "FunctionResult", "FunctionRunner", "Memory", "ThreadRunner",
    "load_function", "require_function", "source_of",
]  # fmt: skip
