"""Finds the functions in a repository that look like an agent, for `init` to offer. No code is run."""

import ast
import contextlib
from collections.abc import Iterator
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.execution.versions.git import Repository

_LIBRARIES = ("openai", "anthropic", "litellm", "pydantic_ai", "agents", "langchain", "langgraph", "google.genai")
_LIKELY_NAMES = ("answer", "agent", "chat", "ask", "respond", "reply", "run")
_MOST_FILES = 2000
_MOST_BYTES = 500_000
_MOST_OFFERED = 5


def find_agents(folder: Path) -> list[str]:
    """As `module:function`, the most likely first: each takes one argument, in a module that uses a model's SDK."""
    try:
        listed = Repository(folder).git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.py")
    except MarkschemeError:
        return []
    found = []
    for name in list(filter(None, listed.split("\0")))[:_MOST_FILES]:
        parts = Path(name).with_suffix("").parts
        if all(map(str.isidentifier, parts)) and not any(part.startswith("test") for part in parts):
            module = ".".join(parts).removeprefix("src.").removesuffix(".__init__")
            found += [f"{module}:{function}" for function in _functions_in(folder / name)]
    found.sort(key=lambda name: not any(word in name.partition(":")[2] for word in _LIKELY_NAMES))
    return found[:_MOST_OFFERED]


def _functions_in(file: Path) -> Iterator[str]:
    tree = ast.Module([], [])
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
        if file.stat().st_size <= _MOST_BYTES:
            tree = ast.parse(file.read_bytes())
    if not any(name.startswith(_LIBRARIES) for name in _imported(tree)):
        return
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.name.startswith("_"):
            required = len(node.args.posonlyargs) + len(node.args.args) - len(node.args.defaults)
            if required == 1:
                yield node.name


def _imported(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
