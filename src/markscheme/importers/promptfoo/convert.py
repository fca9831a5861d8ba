"""A whole promptfoo suite as an eval file, its cases and its other files."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import RoundTripRepresenter

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import as_text, dumps
from markscheme.core.plan import BUILT_IN
from markscheme.core.templates import names_in
from markscheme.importers.promptfoo.assertions import Assertions, Grader
from markscheme.importers.promptfoo.code import CodeFiles
from markscheme.importers.promptfoo.prompts import SuitePrompt, read_prompts
from markscheme.importers.promptfoo.suite_files import DATA_SUFFIXES, CannotConvert, Node, Remark, Source, mapping
from markscheme.importers.promptfoo.suite_tests import TestCase, read_tests
from markscheme.importers.promptfoo.variants import Variants, slug, unique
from markscheme.spec.files import shown_path

_KEYS = {
    "$schema",
    "description",
    "prompts",
    "providers",
    "targets",
    "tests",
    "defaultTest",
    "scenarios",
    "evaluateOptions",
}
_DEFAULT_JUDGE = "openai:gpt-6.2-sol"
_MOST_IN_YAML = 500  # cases; a larger file is quicker to read as JSON lines


@dataclass(frozen=True)
class Conversion:
    files: dict[str, str]
    variants: list[str]
    cases: int
    assertions: int
    converted: int
    needs_javascript: bool
    remarks: list[Remark]


def convert(file: Path, out: Path) -> Conversion:
    if file.suffix not in DATA_SUFFIXES:
        raise MarkschemeError(f"{shown_path(file)}: only a YAML or JSON config is read, since importing runs no code.")
    source = Source(file.parent)
    code = CodeFiles(out)
    config = source.read(file)
    if not isinstance(config.value, dict) or not config.value.keys() & {"prompts", "providers", "targets", "tests"}:
        raise MarkschemeError(
            f"{shown_path(file)} is not a promptfoo config: it has no `prompts`, `providers` or `tests`."
        )
    prompts = read_prompts(source, config.child("prompts"))
    tests = list(read_tests(source, config))
    only = _only_variable(config, prompts, tests)
    variants = Variants(source, code, lambda name: "input" if name == only else f"input.{name}", _has_code(tests))
    variants.add(config.child("targets" if "targets" in config.value else "providers"), prompts)
    for name in sorted(variants.names_read.difference(*(test.variables for test in tests))):
        source.remark(config, f"A prompt or provider reads the var `{name}`, which no test gives. It is empty.")
    assertions = Assertions(source, code)
    cases: dict[str, dict[str, Any]] = {}
    for number, test in enumerate(tests, 1):
        description = str(mapping(test.node).get("description") or "")
        name = slug(description) or f"test-{number}"
        id = name if name not in cases else unique(f"{name}-{number}", cases)
        question = test.variables[only] if only else dict.fromkeys(sorted(variants.names_read), "") | test.variables
        case = {"id": id, "description": description, "input": question, "tags": _tags(test.metadata)}
        cases[id] = {key: value for key, value in case.items() if value or key == "input"}
        cases[id]["graders"] = _graders(assertions, test, variants.transforms)

    settings = _settings(source, config, variants, assertions, list(cases.values()))
    files = _prompt_files(variants.settings) | code.texts()
    if code.in_node:
        has_types = any(path.suffix.endswith("ts") for path in code.in_node)
        node = "Node 22.18 or newer, or the suite's own `tsx` package" if has_types else "Node"
        source.remark(config, f"Its files of code are called where they are, and need {node}.")
    as_lines = settings["cases"].endswith(".jsonl")
    heading = "".join(f"# {line}\n" for line in str(config.value.get("description") or "").splitlines())
    files = {
        "markscheme.yaml": heading + "\n".join(_yaml({key: value}) for key, value in settings.items()),
        settings["cases"]: "".join(dumps(case) + "\n" if as_lines else _yaml([case]) for case in cases.values()),
        **files,
    }
    counts = len(cases), assertions.total, assertions.converted
    return Conversion(files, list(variants.settings), *counts, assertions.scripted, list(source.remarks))


def _has_code(tests: list[TestCase]) -> bool:
    """Whether an assertion or a transform is code."""
    assertions = {id(node.value): node.value for test in tests for node in test.assertions}
    written = as_text([*assertions.values(), *(test.options for test in tests if test.options)])
    return any(word in written for word in ("javascript", "python", "transform", "postprocess"))


def _only_variable(config: Node, prompts: list[SuitePrompt], tests: list[TestCase]) -> str | None:
    """Where every test has the same one var, that is the input. Code and services expect a mapping of vars."""
    names = {name for test in tests for name in test.variables}
    names |= {name for prompt in prompts for _, text in prompt.messages for name in names_in(text)}
    written = as_text([config.value.get("providers"), config.value.get("targets")])
    written += as_text([[test.options, [node.value for node in test.assertions]] for test in tests])
    signs = ("context", "file://", ".py", '.js"', '.ts"', '"body"', '"url"')
    if len(names) != 1 or any(sign in written for sign in signs) or any(prompt.code for prompt in prompts):
        return None
    (name,) = names
    return name if all(isinstance(test.variables.get(name), str) for test in tests) else None


def _tags(metadata: dict[str, Any]) -> list[str]:
    pairs = ((key, item) for key, value in metadata.items() for item in (value if isinstance(value, list) else [value]))
    tags = (as_text(item) if key in ("tags", "tag") else f"{key}={as_text(item)}" for key, item in pairs)
    return [" ".join(tag.split()) for tag in tags if tag.strip()]


def _graders(assertions: Assertions, test: TestCase, transforms: list[str]) -> dict[str, Grader]:
    converted_before = assertions.converted
    members = assertions.members(test.assertions, test, as_score=test.threshold is not None)
    graders: dict[str, Grader] = {}
    if members and test.threshold is not None:
        graders["score"] = {"combine": members, "pass_at": test.threshold}
    for node, member in zip(test.assertions, members, strict=True) if not graders else ():
        name = unique(slug(str(node.value.get("metric") or node.value.get("type"))) or "check", {*graders, *BUILT_IN})
        # With no threshold a weight changes no verdict, unless it is 0: then the assertion cannot fail.
        graders[name] = {"combine": [member]} if member.get("weight") == 0 else _without(member, "weight")
    problem = test.problem
    try:
        own = test.options.get("transform") or test.options.get("postprocess")
        steps = [assertions.script(test.node.holding(code)) for code in filter(None, [*transforms, own])]
        if steps:
            graders = {name: {"transform": steps, "combine": [grader]} for name, grader in graders.items()}
    except CannotConvert as error:
        problem = f"The transform was not converted, and so neither were the assertions. {error}"
        graders = {}
    if problem:
        assertions.converted = converted_before
        return {"not-converted": assertions.unsupported(test.node, problem)} | _not_run(graders)
    return graders or {"answers": {"check": "length", "min": 0}}  # a test with no assertion passes any answer


def _not_run(graders: dict[str, Grader]) -> dict[str, Grader]:
    """They are kept to read, but must not fail an answer to a question that was not asked as it was meant."""
    return {
        name: {"check": "unsupported", "reason": "See `not-converted`.", "value": as_text(item)}
        for name, item in graders.items()
    }


def _without(grader: Grader, key: str) -> Grader:
    return {name: value for name, value in grader.items() if name != key}


def _settings(
    source: Source, config: Node, variants: Variants, assertions: Assertions, cases: list[dict[str, Any]]
) -> dict[str, Any]:
    """Moves a judge or a grader that all cases share into the eval file."""
    settings: dict[str, Any] = {"cases": "cases.jsonl" if len(cases) > _MOST_IN_YAML else "cases.yaml"}
    settings["variants"] = variants.settings
    judged = [grader for case in cases for grader in case["graders"].values() if "judge" in grader]
    if assertions.judged:
        settings["judge"] = {"model": _DEFAULT_JUDGE}
        source.remark(
            config, f"Some rubrics name no judge, so `judge` is {_DEFAULT_JUDGE}. Change it if you use another."
        )
    elif judged:
        settings["judge"] = judged[0]["judge"]
    for grader in judged:
        if grader["judge"] == settings["judge"]:
            del grader["judge"]
    first = cases[0]["graders"] if cases else {}
    shared = {name: item for name, item in first.items() if all(case["graders"].get(name) == item for case in cases)}
    if shared:
        settings["graders"] = shared
    for case in cases:
        own = {name: item for name, item in case.pop("graders").items() if name not in shared}
        if own:
            case["graders"] = own
    repeat = mapping(config.child("evaluateOptions")).get("repeat", 1)
    if repeat != 1:
        settings["samples"] = {"n": repeat}
    source.remark_on_others(config.child("evaluateOptions"), {"repeat"}, "option")
    source.remark_on_others(config, _KEYS | source.referenced, "key")
    if not variants.settings:
        source.remark(config, "No provider and prompt could be converted. Add a variant to markscheme.yaml.")
    if not cases:
        source.remark(config, f"No test could be converted. Add cases to {settings['cases']}.")
    return settings


def _prompt_files(variants: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Moves each prompt of several lines into a file, which the variants that have it share."""
    names: dict[str, str] = {}
    for name, settings in variants.items():
        for key in ("system", "prompt"):
            if "\n" in settings.get(key, "").strip():
                settings[key] = {
                    "file": names.setdefault(settings[key], f"prompts/{name}{'-system' * (key == 'system')}.md")
                }
    return {file: text for text, file in names.items()}


class _Representer(RoundTripRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        is_block = (
            "\n" in text
            and text.replace("\n", "").isprintable()
            and text == text.lstrip()
            and not text.endswith("\n\n")
        )
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, "|" if is_block else None if text.isprintable() else '"'
        )


_Representer.add_representer(str, _Representer.represent_text)


def _yaml(value: Any) -> str:
    yaml = YAML(pure=True)
    yaml.Representer = _Representer
    yaml.width = 100_000
    yaml.dump(value, out := io.StringIO())
    return out.getvalue()
