"""The files that hold a suite's inline Python, and call its Python, JavaScript and TypeScript as promptfoo would."""

import ast
import json
import os
import pprint
import re
import textwrap
from importlib.resources import files
from pathlib import Path
from typing import Any

from markscheme.importers.promptfoo.prompts import SuitePrompt
from markscheme.importers.promptfoo.providers import holds_a_key
from markscheme.importers.promptfoo.suite_files import CannotConvert, CodeFile, Node

MODULE = "promptfoo_code"
_VARIABLE = re.compile(r"\{\{\s*\w+\s*\}\}")


class CodeFiles:
    def __init__(self, out: Path) -> None:
        self._out = out
        self._imports: dict[Path, str] = {}
        self._functions: dict[tuple[str, str], str] = {}  # each name, by the function's parameters and body
        self._node_variants: dict[str, str] = {}  # each file's text, by its name
        self.in_node: set[Path] = set()

    def texts(self) -> dict[str, str]:
        """By file name."""
        texts = dict(self._node_variants)
        if self._functions:
            texts[f"{MODULE}.py"] = self._python_text()
        if self.in_node:
            texts[f"{MODULE}.mjs"] = (files(__package__) / "module.mjs.txt").read_text("utf-8")
        return texts

    def _python_text(self) -> str:
        folders = dict.fromkeys(self._relative(file.parent) for file in self._imports)
        paths = [f"sys.path.append(str((HERE / {folder!r}).resolve()))" for folder in folders]
        imports = [
            f"import {file.stem} as {name}" if file.stem.isidentifier() else f"{name} = __import__({file.stem!r})"
            for file, name in self._imports.items()
        ]
        reads = [
            f"(HERE / {self._relative(file)!r}).read_bytes()  # so that markscheme notices an edit to it"
            for file in sorted(self.in_node)
        ]
        functions = [f"def {name}({given}):\n{body}" for (given, body), name in self._functions.items()]
        head = (files(__package__) / "module.py.txt").read_text("utf-8").rstrip()
        return "\n\n\n".join(filter(None, [head, "\n".join([*paths, *imports, *reads]), *functions])) + "\n"

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._out)).as_posix()

    def _function(self, kind: str, parameters: str, body: str) -> str:
        definition = (parameters, textwrap.indent(body, "    "))
        return self._functions.setdefault(definition, f"{kind}_{len(self._functions) + 1}")

    def _callable(self, code: CodeFile, default: str, kind: str = "function") -> str:
        """A Python expression for the file's function. A Python file with no function's name is run as a script."""
        if not code.is_python:
            self.in_node.add(code.path)
            return f"in_node({self._relative(code.path)!r}, {code.function!r}, {kind!r})"
        function = code.function or default
        if not function:
            return f"as_script({self._relative(code.path)!r})"
        if not all(map(str.isidentifier, function.split("."))):
            raise CannotConvert(f"`{function}` is not the name of a function.")
        if any(other.stem == code.path.stem and other != code.path for other in self._imports):
            raise CannotConvert(f"Another Python file is also called {code.path.name}. Rename one and import again.")
        return f"{self._imports.setdefault(code.path, f'file_{len(self._imports) + 1}')}.{function}"

    def inline(self, code: str) -> str:
        code = textwrap.dedent(code).strip()
        body = code if "\n" in code or code.startswith("return ") else f"return {code}"
        try:
            ast.parse("def function():\n" + textwrap.indent(body, "    "))
        except (SyntaxError, ValueError) as error:
            raise CannotConvert(f"It is not valid Python ({error}).") from None
        return self._function("assertion", "output, context", body)

    def check(self, function: str | CodeFile, **settings: Any) -> str:
        """`function` is what `inline` gave, or a file."""
        called = function if isinstance(function, str) else self._callable(function, "get_assert")
        given = [f"{key}={value!r}" for key, value in settings.items() if value is not None and value is not False]
        body = f"return graded({', '.join([called, 'case', 'attempt', *given])})"
        return f"{MODULE}:{self._function('check', 'case, attempt', body)}"

    def prompt(self, prompt: SuitePrompt, provider: str) -> str:
        """A function from a case's vars to the prompt's text or messages."""
        if prompt.code:
            called = self._callable(prompt.code, "")
            body = f"return from_function({called}, {{'id': {provider!r}}}, {prompt.config!r}, variables)"
        else:
            messages = pprint.pformat(prompt.messages, width=110)
            body = f"messages = {messages}\nreturn from_templates(messages, variables)"
        return self._function("prompt", "variables", body)

    def provider(self, code: CodeFile, prompt: SuitePrompt, config: Node) -> dict[str, Any]:
        """A variant's settings."""
        if holds_a_key(config.value):
            raise CannotConvert(
                "Its `config` holds a key. Have the file read it from the environment, and import again."
            )
        if not code.is_python and _node_can_make(prompt):
            return {"command": self._node_command(code, prompt, config.value)}
        made = self.prompt(prompt, f"file://{code.path.name}")
        called = self._callable(code, "call_api", "provider")
        body = f"config = {config.value!r}\nreturn answered({called}, {made}(variables), config, variables)"
        return {"python": f"{MODULE}:{self._function('provider', 'variables', body)}"}

    def _node_command(self, code: CodeFile, prompt: SuitePrompt, config: Any) -> list[str]:
        chat = [{"role": role, "content": text} for role, text in prompt.messages]
        if prompt.code:
            made: dict[str, Any] = self._for_node(prompt.code)
        else:
            made = {"template": chat if len(chat) > 1 else chat[0]["content"]}
        name = f"variants/node-{len(self._node_variants) + 1}.json"
        settings = {"provider": self._for_node(code), "config": config, "prompt": made}
        self._node_variants[name] = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
        return ["node", f"{MODULE}.mjs", "answer", name]

    def _for_node(self, code: CodeFile) -> dict[str, str]:
        self.in_node.add(code.path)
        return {"file": self._relative(code.path), "name": code.function}

    def echo(self) -> str:
        body = 'return json.dumps(messages) if len(messages) > 1 else messages[0]["content"]'
        return f"python:{MODULE}:{self._function('echo', 'messages', body)}"


def _node_can_make(prompt: SuitePrompt) -> bool:
    """Our script for Node fills in `{{ name }}`, and nothing more."""
    if prompt.code:
        return not prompt.code.is_python
    return not any(re.search(r"\{[{%#]", _VARIABLE.sub("", text)) for _, text in prompt.messages)
