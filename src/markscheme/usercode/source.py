"""The user's code behind a function, so that an edit to it can be noticed.

It follows names within the function's module, and imports of the project's other modules. Data files, and
installed packages, are not seen.
"""

import ast
import inspect
import sys
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

from markscheme.usercode.functions import load_function


def source_of(root: Path, name: str, whole_module: bool = False) -> str:
    """Empty if Python has no source for it. A check shares its module with the product, whose edits must not count."""
    load_function(root, name)
    module_name, _, attributes = name.partition(":")
    try:
        file = Path(inspect.getsourcefile(sys.modules[module_name]) or "")
        text = decode_source(file.read_bytes())
    except (OSError, TypeError):
        return ""
    statements = ast.parse(text).body
    if not whole_module:
        statements = _behind(attributes.partition(".")[0], statements)
        lines = text.split("\n")
        text = "\n".join("\n".join(lines[_first_line(item) - 1 : item.end_lineno]) for item in statements)
    texts, waiting = {file: text}, list(_imported(root, file, statements))
    while waiting:
        if (path := waiting.pop()) not in texts:
            texts[path] = decode_source(path.read_bytes())
            waiting += _imported(root, path, _parsed(texts[path]))
    return "\n".join(texts.values())


def _behind(name: str, statements: list[ast.stmt]) -> list[ast.stmt]:
    """The top-level statements that make `name`, those that make what they use, and so on."""
    made = [set(_names_made(statement)) for statement in statements]
    wanted, chosen = {name, "*"}, set[int]()
    while new := [index for index, names in enumerate(made) if index not in chosen and names & wanted]:
        chosen.update(new)
        wanted.update(node.id for index in new for node in ast.walk(statements[index]) if isinstance(node, ast.Name))
    return [statements[index] for index in sorted(chosen)]


def _names_made(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name | ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
        yield from (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
    else:
        for child in ast.iter_child_nodes(node):
            yield from _names_made(child)


def _first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])


def _parsed(text: str) -> list[ast.stmt]:
    try:
        return ast.parse(text).body
    except SyntaxError:  # it is imported only inside a function, which will report that itself
        return []


def _imported(root: Path, file: Path, statements: list[ast.stmt]) -> Iterator[Path]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            base, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = file.parents[min(node.level, len(file.parents)) - 1] if node.level else root
            names = [node.module or "", *(f"{node.module or ''}.{alias.name}" for alias in node.names)]
        else:
            continue
        for stem in (base.joinpath(*name.split(".")) for name in names):
            candidates = stem.parent / f"{stem.name}.py", stem / "__init__.py"
            yield from (path for path in candidates if path.is_relative_to(root) and path.is_file())
