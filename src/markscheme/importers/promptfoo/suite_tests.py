"""A suite's tests, from the config, from files and from scenarios, with their vars expanded."""

import csv
import glob
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product, zip_longest
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.importers.promptfoo.nunjucks import filled
from markscheme.importers.promptfoo.suite_files import CannotConvert, Node, Source, is_code, is_file, mapping, row_node

_KEYS = {"description", "vars", "assert", "options", "threshold", "metadata"}
_OPTIONS = {"transform", "postprocess", "provider", "disableDefaultAsserts", "disableVarExpansion"}
# With one of these left out, the test would be graded on another question or another answer.
_CHANGE_THE_ANSWER = ("provider", "providerOutput", "assertScoringFunction", "prefix", "suffix", "transformVars")
_CELL = re.compile(r"((?:not-)?[a-z][\w-]*)(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL)
_CELL_TYPES = re.compile(
    r"equals|i?contains(-all|-any)?|(is|contains)-(json|xml|sql|html)|is-refusal|is-valid-[\w-]+|starts-with|regex|cost|"
    r"latency|javascript|python|ruby|llm-rubric|g-eval|similar|factuality|model-graded-\w+|answer-relevance|bleu|gleu|"
    r"context-\w+|levenshtein|rouge-n|meteor|moderation|classifier|perplexity(-score)?|webhook|word-count|finish-reason"
)
_CELL_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}


@dataclass(frozen=True)
class TestCase:
    node: Node
    variables: dict[str, Any]
    assertions: list[Node]
    options: dict[str, Any]
    threshold: float | None
    metadata: dict[str, Any]
    problem: str | None  # why it cannot be run as promptfoo would


def read_tests(source: Source, config: Node) -> Iterator[TestCase]:
    default = next(source.each(config.child("defaultTest")), config.child("defaultTest"))
    # The nodes that some tests share, and those tests.
    groups: list[tuple[list[Node], list[Node]]] = [([], list(_tests(source, config.child("tests"))))]
    for scenario in source.each(config.child("scenarios")):
        tests = list(_tests(source, scenario.child("tests"))) or [scenario.holding({})]
        groups += [([node], tests) for node in _tests(source, scenario.child("config"))]
    if not config.child("tests").value and len(groups) == 1:
        groups = [([], [config.holding({})])]
    _refuse_too_many(source, default, groups)
    count = 0
    for shared, tests in groups:
        for test in tests:
            for expanded in _expanded(source, [default, *shared, test]):
                count += 1
                if count > limits.IMPORTED_CASES:  # a pattern of files gives more values than were counted
                    raise _too_many(test)
                yield expanded


def _refuse_too_many(source: Source, default: Node, groups: list[tuple[list[Node], list[Node]]]) -> None:
    """Counts the cases without making them."""
    known: dict[int, dict[str, int]] = {}

    def choices(node: Node) -> dict[str, int]:
        if id(node) not in known:
            variables = _variables(source, [node]).items()
            known[id(node)] = {name: len(item.value) if _expands(item.value) else 1 for name, item in variables}
        return known[id(node)]

    count = 0
    for shared, tests in groups:
        for test in tests:
            nodes = [default, *shared, test]
            sizes = {name: size for node in nodes for name, size in choices(node).items()}
            cases = math.prod(sizes.values())
            if cases > 1 and any(mapping(node.child("options")).get("disableVarExpansion") for node in nodes):
                cases = 1
            count += cases
            if count > limits.IMPORTED_CASES:
                raise _too_many(test)


def _expands(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


def _too_many(node: Node) -> MarkschemeError:
    return MarkschemeError(
        f"{node.where}: the tests expand to over {limits.IMPORTED_CASES:,} cases, which is the limit."
    )


def _tests(source: Source, node: Node) -> Iterator[Node]:
    for item in source.each(node):
        try:
            if isinstance(item.value, dict) and "path" not in item.value:
                yield item
            elif isinstance(item.value, str) and item.value.endswith(".csv") and not re.match("https?:", item.value):
                for file in source.files(item, item.value):
                    yield from _csv_tests(source, file)
            else:
                raise CannotConvert("Only YAML, JSON, JSONL and CSV files are read. Save them as one and import again.")
        except CannotConvert as error:
            source.remark(item, f"These tests were left out. {error}")


def _expanded(source: Source, nodes: list[Node]) -> Iterator[TestCase]:
    """`nodes` are the default test, any scenario's, and the test. The later ones win."""
    merged = {key: value for node in nodes for key, value in mapping(node).items()}
    options, metadata = (
        {k: v for node in nodes for k, v in mapping(node.child(key)).items()} for key in ("options", "metadata")
    )
    for node in nodes:
        source.remark_on_others(node, {*_KEYS, *_CHANGE_THE_ANSWER}, "test's key")
        source.remark_on_others(node.child("options"), {*_OPTIONS, *_CHANGE_THE_ANSWER}, "option")
    assertions = [
        item
        for node in nodes[bool(options.get("disableDefaultAsserts")) :]
        for item in source.each(node.child("assert"))
    ]
    lost = [key for key in _CHANGE_THE_ANSWER if merged.get(key) or (key != "provider" and options.get(key))]
    problem = f"The test's `{lost[0]}` has no counterpart. Rewrite the case without it." if lost else None
    choices: dict[str, list[Any]] = {}
    for name, node in _variables(source, nodes).items():
        try:
            choices[name] = _values(source, node, expand=not options.get("disableVarExpansion"))
        except CannotConvert as error:
            choices[name] = [""]
            problem = f"The var `{name}` was not converted. {error}"
    if math.prod(map(len, choices.values())) > limits.IMPORTED_CASES:
        raise _too_many(nodes[-1])
    for values in product(*choices.values()):
        variables = dict(zip(choices, values, strict=True))
        try:
            variables = {
                name: filled(value, variables) if isinstance(value, str) else value for name, value in variables.items()
            }
        except CannotConvert as error:
            problem = f"A var was not converted. {error}"
        yield TestCase(nodes[-1], variables, assertions, options, merged.get("threshold"), metadata, problem)


def _variables(source: Source, nodes: list[Node]) -> dict[str, Node]:
    groups = [group for node in nodes for group in source.each(node.child("vars"))]
    return {name: group.child(name) for group in groups for name in mapping(group)}


def _values(source: Source, node: Node, expand: bool) -> list[Any]:
    value = node.value
    if expand and _expands(value):
        return [item for child in node.items() for item in _values(source, child, expand=False)]
    if is_file(value) and not is_code(value):
        return [source.loaded(node.holding(f"file://{glob.escape(str(file))}")) for file in source.files(node, value)]
    value = source.loaded(node)
    return [value.removesuffix("\n") if isinstance(value, str) else value]


def _csv_tests(source: Source, file: Path) -> Iterator[Node]:
    reader = csv.reader(io.StringIO(source.text(file)))
    advice = "The first row must be the header, with commas."
    rows = (row for row in reader if any(map(str.strip, row)))
    try:
        header = [name.strip() for name in next(rows, [])]
        if any(re.search("[;\t]", name) for name in header):
            raise ValueError(f"the header has a semicolon or a tab. {advice}")
        for row in rows:
            cells = list(zip_longest(header, row, fillvalue=""))
            if any(cell.strip() and not name for name, cell in cells):
                raise ValueError(f"a cell has no heading. {advice} Put a cell that holds a comma in quotes.")
            if any(cell.strip().startswith("__expected") for cell in row):
                raise ValueError(f"this row looks like the header. {advice}")
            yield row_node(_csv_test({name: cell for name, cell in cells if name}), file, reader.line_num)
    except (csv.Error, ValueError) as error:
        raise MarkschemeError(f"{file.name}:{reader.line_num}: {str(error).rstrip('.')}.") from None


def _csv_test(row: dict[str, str]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {key: cell for key, cell in row.items() if not key.startswith("__")}}
    special = {key[2:]: cell.strip() for key, cell in row.items() if key.startswith("__") and cell.strip()}
    metric = {"metric": special.pop("metric")} if "metric" in special else {}
    for key, cell in special.items():
        if key.lower().startswith("expected"):
            test.setdefault("assert", []).append(_cell_assertion(cell) | metric)
        elif key.startswith("metadata:"):
            test.setdefault("metadata", {})[key[9:].removesuffix("[]")] = (
                cell.split(",") if key.endswith("[]") else cell
            )
        else:
            test[key] = float(cell) if key == "threshold" else cell
    return test


def _cell_assertion(cell: str) -> dict[str, Any]:
    if is_file(cell) and is_code(cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    found = _CELL.fullmatch(cell)
    kind = _CELL_ALIASES.get(found[1], found[1]) if found else ""
    if not found or not _CELL_TYPES.fullmatch(kind.removeprefix("not-")):
        return {"type": "equals", "value": cell}
    threshold = float(found[2]) if found[2] else 0.8 if kind.endswith("similar") else None
    return {"type": kind, "value": (found[3] or "").strip() or None, "threshold": threshold}
