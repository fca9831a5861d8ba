"""Names and finds the user's Python functions. `execution` runs them.

A function is named by a string: `module:function`, or `Eval:PATH` for a callable given to an `Eval`. Worker processes
import this package, so it imports no library.
"""

from markscheme.usercode.function_call import Arguments, FunctionCall, FunctionResult, FunctionRunner, Memory
from markscheme.usercode.functions import FunctionName, load_function
from markscheme.usercode.running import inspected, require_function, running_version, source_of

__all__ = [
    "Arguments", "FunctionCall", "FunctionName", "FunctionResult", "FunctionRunner", "Memory", "inspected",
    "load_function", "require_function", "running_version", "source_of",
]  # fmt: skip
