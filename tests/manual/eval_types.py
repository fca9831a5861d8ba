"""Writes markscheme/types.py from the classes that read an eval, through their JSON Schema. `make docs` runs it."""

import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from pydantic.json_schema import models_json_schema

from markscheme.core.settings import DataFile
from markscheme.graders import GRADERS
from markscheme.graders.checks.base import Check
from markscheme.spec.config import EvalFile
from markscheme.variants import VARIANTS

FILE = Path(__file__).parents[2] / "src" / "markscheme" / "types.py"

HEAD = '''\
"""The types of what an `Eval` takes, for editors and type checkers. At run time each is a plain mapping.

`make docs` writes this file from the classes that read an eval. Do not edit it.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NewType, Protocol, Required, TypedDict

from markscheme.core.values import Attempt, Case

Plugin = NewType("Plugin", dict[str, Any])


def plugin(**settings: Any) -> Plugin:
    """A grader or a variant of a plug-in's kind, whose keys are checked only when the eval is read."""
    return Plugin(settings)


class TextFile(TypedDict, total=False):
    file: Required[str | os.PathLike[str]]
    encoding: str


Text = str | os.PathLike[str] | TextFile
Function = Callable[..., object]
CheckFunction = Callable[[Case, Attempt], object]
'''

TAIL = """
class _Pandas(Protocol):
    def notna(self) -> Any: ...


class _Polars(Protocol):
    def to_dicts(self) -> Any: ...


class _Pydantic(Protocol):
    def model_dump(self) -> Any: ...


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


Rows = Iterable[Case | Mapping[str, Any] | _Pydantic | _Dataclass] | _Pandas | _Polars
Cases = Rows | str | os.PathLike[str] | DataFileSettings
"""

SIMPLE = {"string": "Text", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
MAY_BE_A_FUNCTION = ("python", "model", "judge", "user")
# Keys that many kinds have in common. They are written once, in a base class.
BASES = {
    "_CheckKeys": ("when", "negate", "red_line"),
    "_ComparedValues": ("of", "value", "value_from"),
    "_JudgedKeys": ("when", "judge"),
    "_VariantKeys": ("ref", "root", "calls", "reuse_hours"),
    "_RequestLimits": ("timeout", "retries", "requests_per_minute", "tokens_per_minute"),
    "_ModelKeys": ("model", "base_url", "api_key_env", "params", "price"),
}


class Writer:
    def __init__(self):
        self.graders = list(dict.fromkeys(GRADERS.load(name) for name in sorted(GRADERS.built_in)))
        self.variants = [VARIANTS.load(name) for name in sorted(VARIANTS.built_in)]
        models = [EvalFile, DataFile, *self.graders, *self.variants]
        references, schema = models_json_schema([(model, "validation") for model in models])
        self.definitions = schema["$defs"]
        self.names = {model: reference["$ref"].rpartition("/")[2] for (model, _), reference in references.items()}
        self.bases = {}  # the type of each key of those that have been written
        self.checks = [self.names[kind] for kind in self.graders if issubclass(kind, Check)]

    def name(self, definition):
        if definition in self.checks:
            return f"{definition.removesuffix('Check')}Check"
        if definition.endswith(("Variant", "Settings")):
            return definition
        return f"{definition}Grader" if definition in map(self.names.get, self.graders) else f"{definition}Settings"

    def type_of(self, schema, uses):
        if "$ref" in schema:
            uses.add(schema["$ref"].rpartition("/")[2])
            return self.name(schema["$ref"].rpartition("/")[2])
        if "const" in schema or "enum" in schema:
            return f"Literal[{', '.join(map(repr, schema.get('enum') or [schema['const']]))}]"
        if "anyOf" in schema:
            members = list(dict.fromkeys(self.type_of(member, uses) for member in schema["anyOf"]))
            members.sort(key=lambda member: member == "None")
            return "Any" if "Any" in members else " | ".join(members)
        if schema.get("type") == "array":
            return f"Sequence[{self.type_of(schema.get('items', {}), uses)}]"
        if schema.get("type") == "object":
            values = schema.get("additionalProperties")
            return f"Mapping[Any, {self.type_of(values if isinstance(values, dict) else {}, uses)}]"
        return SIMPLE.get(schema.get("type"), "Any")

    def fields(self, definition, uses):
        """Each key's type, and whether it is required."""
        schema = self.definitions[definition]
        fields = {}
        for key, field in schema["properties"].items():
            kind = self.type_of(field, uses)
            if (definition, key) == ("Python", "value"):
                kind += " | CheckFunction"
            elif key == "tools":
                kind = "Mapping[str, ToolSettings | Function] | Sequence[Function]"
            elif key == "by":
                uses.add("AnyCheck")
                kind = f"{kind.partition(' | ')[0]} | AnyCheck"
            elif key in MAY_BE_A_FUNCTION:
                kind = f"Function | {kind}"
            fields[key] = (kind, key in schema.get("required", ()))
        return fields

    def typed_dict(self, name, fields, about):
        """With the base classes that it is the first to need."""
        own = {key: f"Required[{kind}]" if required else kind for key, (kind, required) in fields.items()}
        classes = []
        parents = []
        for base, keys in BASES.items():
            shared = {key: own.get(key) for key in keys}
            if None in shared.values() or self.bases.get(base, shared) != shared:
                continue
            if base not in self.bases:
                self.bases[base] = shared
                classes.append(class_source(base, ["TypedDict"], shared, ""))
            parents.append(base)
            own = {key: kind for key, kind in own.items() if key not in keys}
        return "\n\n".join([*classes, class_source(name, parents or ["TypedDict"], own, about)])

    def source(self):
        needs = {name: set() for name in self.definitions if name != "EvalFile"}
        fields = {name: self.fields(name, uses) for name, uses in needs.items()}
        needs["AnyCheck"] = set(self.checks)
        parts = []
        for name in TopologicalSorter({name: sorted(uses) for name, uses in sorted(needs.items())}).static_order():
            if name == "AnyCheck":
                parts.append(f"AnyCheck = {' | '.join(map(self.name, self.checks))} | CheckFunction | Plugin")
            else:
                about = self.definitions[name].get("description", "")
                parts.append(self.typed_dict(self.name(name), fields[name], about))

        # Any key of a variant with a matrix may be given by that matrix, so none is required.
        variants = [self.names[kind] for kind in self.variants]
        of_any_variant = {}
        for key, (kind, _) in (item for name in variants for item in fields[name].items()):
            of_any_variant.setdefault(key, {})[kind.removesuffix(" | None")] = None
        matrix = {key: (" | ".join(kinds), False) for key, kinds in of_any_variant.items()}
        matrix["matrix"] = ("Mapping[str, Sequence[Any]]", True)

        others = [self.name(self.names[kind]) for kind in self.graders if not issubclass(kind, Check)]
        parts += [
            self.typed_dict("MatrixVariant", matrix, "One variant for each combination of the values in `matrix`."),
            f"Variant = {' | '.join(map(self.name, variants))} | MatrixVariant | Function | Plugin",
            f"Grader = AnyCheck | {' | '.join(others)}",
            "Judge = ModelSettings | str | Function",
        ]
        return "\n\n".join([HEAD, *parts, TAIL])


def class_source(name, parents, keys, about):
    summary = " ".join(about.split("\n\n")[0].split())
    lines = [f'    """{summary}"""'] if 0 < len(summary) <= 110 else []
    lines += [f"    {key}: {kind}" for key, kind in keys.items()]
    return "\n".join([f"class {name}({', '.join(parents)}, total=False):", *(lines or ["    pass"])])


def generated():
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(FILE)]
    return subprocess.run(command, input=Writer().source(), capture_output=True, encoding="utf-8", check=True).stdout


if __name__ == "__main__":
    FILE.write_text(generated(), "utf-8")
