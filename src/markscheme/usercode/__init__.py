"""Runs the user's Python functions, so that one that hangs or raises harms only its own attempt."""

from markscheme.usercode.functions import FunctionName, load_function
from markscheme.usercode.source import source_of
from markscheme.usercode.threads import FunctionResult, FunctionRunner, ThreadRunner

__all__ = ["FunctionName", "FunctionResult", "FunctionRunner", "ThreadRunner", "load_function", "source_of"]
