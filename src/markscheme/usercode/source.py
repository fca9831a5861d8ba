"""The user's code behind a function, so that an edit to it can be noticed.

It follows names within the function's module, and imports of the project's other modules, and files that this code
names and that are read as it is imported. Installed packages are not seen.
"""

import ast
import contextlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from importlib.util import decode_source, find_spec
from pathlib import Path

from markscheme.core.jsontext import digest
from markscheme.usercode.callables import given
from markscheme.usercode.functions import current_imports, load_function
from markscheme.usercode.paths import is_library
from markscheme.usercode.statements import statements_behind


def module_source(root: Path, name: str) -> str:
    return function_source(root, name, whole_module=True)


def function_source(root: Path, name: str, whole_module: bool = False) -> str:
    """Empty if Python has no source for it. A check shares its module with the product, whose edits must not count."""
    if in_eval := given(name):
        return in_eval.fingerprint
    load_function(root, name)
    module_name, _, attributes = name.partition(":")
    try:
        file = Path(inspect.getsourcefile(sys.modules[module_name]) or "")
        text = decode_source(file.read_bytes())
    except (OSError, TypeError):
        return ""
    statements = ast.parse(text).body
    if not whole_module:
        statements = statements_behind(attributes.partition(".")[0], statements)
        lines = text.split("\n")
        text = "\n".join("\n".join(lines[_first_line(item) - 1 : item.end_lineno]) for item in statements)
    text = _with_imports(root, {file: text}, _imported(root, file, statements))
    data = current_imports(root).data_files
    return "\n".join([text, *(data[path] for path in sorted(data) if Path(path).name in text)])


def source_digest(root: Path, name: str) -> str:
    return digest(function_source(root, name))


def file_of(root: Path, name: str) -> str | None:
    """The file of the module that a function's name begins with. None for a callable of an `Eval`."""
    load_function(root, name)
    return getattr(sys.modules.get(name.partition(":")[0]), "__file__", None)


def source_of_imports(root: Path, file: Path, statement: str) -> str:
    """Of the project's modules that an import statement in `file` brings in. Nothing is imported."""
    return _with_imports(root, {}, _imported(root, file, _parsed(statement)))


def _with_imports(root: Path, texts: dict[Path, str], imported: Iterable[Path]) -> str:
    waiting = list(imported)
    while waiting:
        if (path := waiting.pop()) not in texts:
            texts[path] = decode_source(path.read_bytes())
            waiting += _imported(root, path, _parsed(texts[path]))
    return "\n".join(texts.values())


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
            level, names = 0, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            level = min(node.level, len(file.parents))
            names = [node.module or "", *(f"{node.module or ''}.{alias.name}" for alias in node.names)]
        else:
            continue
        for name in names:
            base = file.parents[level - 1] if level else _folder_of(root, name.partition(".")[0])
            stem = base.joinpath(*name.split("."))
            candidates = stem.parent / f"{stem.name}.py", stem / "__init__.py"
            yield from (path for path in candidates if not is_library(path) and path.is_file())


def _folder_of(root: Path, package: str) -> Path:
    """Where a top-level module is. The project's code may be outside the eval's folder, as in a `src` layout."""
    if not (root / f"{package}.py").exists() and not (root / package / "__init__.py").exists():
        with contextlib.suppress(ImportError, ValueError):
            if spec := find_spec(package):
                for place in spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else []):
                    return Path(place).parent
    return root
