"""The module that holds a suite's inline Python, and calls its Python files as promptfoo would."""

import ast
import os
import pprint
import textwrap
from importlib.resources import files
from pathlib import Path
from typing import Any

from markscheme.importers.promptfoo.providers import holds_a_key
from markscheme.importers.promptfoo.source import CannotConvert, Node

MODULE = "promptfoo_code"


class PythonModule:
    def __init__(self, out: Path) -> None:
        self._out = out
        self._imports: dict[Path, str] = {}
        self._functions: dict[tuple[str, str], str] = {}  # each name, by the function's parameters and body

    def text(self) -> str | None:
        if not self._functions:
            return None
        folders = dict.fromkeys(Path(os.path.relpath(file.parent, self._out)).as_posix() for file in self._imports)
        paths = [f"sys.path.append(str((Path(__file__).parent / {folder!r}).resolve()))" for folder in folders]
        imports = [
            f"import {file.stem} as {name}" if file.stem.isidentifier() else f"{name} = __import__({file.stem!r})"
            for file, name in self._imports.items()
        ]
        functions = [f"def {name}({given}):\n{body}" for (given, body), name in self._functions.items()]
        head = (files(__package__) / "module.py.txt").read_text("utf-8").rstrip()
        return "\n\n\n".join(filter(None, [head, "\n".join([*paths, *imports]), *functions])) + "\n"

    def _function(self, kind: str, parameters: str, body: str) -> str:
        return self._functions.setdefault(
            (parameters, textwrap.indent(body, "    ")), f"{kind}_{len(self._functions) + 1}"
        )

    def _imported(self, file: Path, function: str) -> str:
        if not all(map(str.isidentifier, function.split("."))):
            raise CannotConvert(f"`{function}` is not the name of a function.")
        if any(other.stem == file.stem and other != file for other in self._imports):
            raise CannotConvert(f"Another Python file is also called {file.name}. Rename one and import again.")
        return f"{self._imports.setdefault(file, f'file_{len(self._imports) + 1}')}.{function}"

    def inline(self, code: str) -> str:
        code = textwrap.dedent(code).strip()
        body = code if "\n" in code or code.startswith("return ") else f"return {code}"
        try:
            ast.parse("def function():\n" + textwrap.indent(body, "    "))
        except (SyntaxError, ValueError) as error:
            raise CannotConvert(f"It is not valid Python ({error}).") from None
        return self._function("assertion", "output, context", body)

    def check(self, function: str | tuple[Path, str], **settings: Any) -> str:
        """`function` is what `inline` gave, or a file with a function's name."""
        called = function if isinstance(function, str) else self._imported(*function)
        given = "".join(
            f", {key}={value!r}" for key, value in settings.items() if value is not None and value is not False
        )
        return f"{MODULE}:{self._function('check', 'case, attempt', f'return graded({called}, case, attempt{given})')}"

    def provider(self, file: Path, function: str, messages: list[tuple[str, str]], config: Node) -> str:
        if holds_a_key(config.value):
            raise CannotConvert(
                "Its `config` holds a key. Have the file read it from the environment, and import again."
            )
        lines = [f"messages = {pprint.pformat(messages, width=110)}", f"config = {config.value!r}"]
        body = "\n".join([*lines, f"return answered({self._imported(file, function)}, messages, config, variables)"])
        return f"{MODULE}:{self._function('provider', 'variables', body)}"

    def echo(self) -> str:
        body = 'return json.dumps(messages) if len(messages) > 1 else messages[0]["content"]'
        return f"python:{MODULE}:{self._function('echo', 'messages', body)}"
