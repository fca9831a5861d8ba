"""Runs the user's Python functions, so that one that hangs or raises harms only its own attempt."""

from markscheme.host.functions import FunctionName, load_function
from markscheme.host.source import source_of
from markscheme.host.threads import Host, Returned, ThreadHost

__all__ = ["FunctionName", "Host", "Returned", "ThreadHost", "load_function", "source_of"]
