"""Each assertion as a grader that passes and fails the same answers."""

import importlib.util
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import as_text
from markscheme.core.settings import Invalid
from markscheme.graders import read_grader
from markscheme.graders.javascript_engine import check_code
from markscheme.importers.promptfoo.code import CodeFiles
from markscheme.importers.promptfoo.nunjucks import filled
from markscheme.importers.promptfoo.providers import id_and_settings, model_settings
from markscheme.importers.promptfoo.suite_files import (
    CannotConvert,
    CodeFile,
    Node,
    Source,
    file_and_function,
    is_code,
    is_file,
    mapping,
)
from markscheme.importers.promptfoo.suite_tests import TestCase
from markscheme.spec.yaml_file import parse_yaml

Grader = dict[str, Any]
_KEYS = {"type", "value", "threshold", "weight", "metric", "transform", "provider", "config", "assert", "description"}
_RUBRICS = ("llm-rubric", "model-graded-closedqa", "g-eval", "factuality", "model-graded-factuality")
_NOT_IN_CONTEXT = re.compile(
    r"context(?:\.get\(|\[|\.)['\"]?(prompt|provider|providerResponse|logProbs|metadata|trace)\b"
)
_NEEDS_NODE = re.compile(r"\b(require|import|fetch)\s*\(|^\s*import\s|\bprocess\.", re.MULTILINE)
_DEFAULT_EMBEDDINGS = "openai:text-embedding-3-large"  # promptfoo's
_CHANGED_MEANING = {
    "is-refusal": "`is-refusal` now uses markscheme's rules for a refusal, which may flag other answers.",
    "factuality": "`factuality` is now one rubric: nothing in the answer disagrees with the reference.",
}
_TOKEN = re.compile(r"\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_IN_PYTHON = {"$": r"\Z", "[^]": r"[\s\S]"}
_ASCII_ONLY = (r"\w", r"\W", r"\d", r"\D", r"\b", r"\B")


@dataclass
class Assertions:
    source: Source
    code: CodeFiles
    total: int = 0
    converted: int = 0
    judged: bool = False  # some grader needs the eval's judge
    scripted: bool = False
    _places: set[str] = field(default_factory=set)

    def grader(self, node: Node, test: TestCase, as_score: bool) -> Grader:
        """`as_score` says that only its score counts. What cannot be converted gives an `unsupported` grader."""
        is_set = mapping(node).get("type") == "assert-set"
        self.total += not is_set
        try:
            grader = self._set(node, test, as_score) if is_set else self._single(node, test, as_score)
            transform = node.value.get("transform")
            if transform:
                grader = {"transform": self.script(node.child("transform").holding(transform)), "combine": [grader]}
            read_grader(grader)
        except (CannotConvert, Invalid) as error:
            return self.unsupported(node, f"`{node.value.get('type')}` was not converted. {error}")
        self.source.remark_on_others(node, _KEYS, "assertion's key")
        self.converted += not is_set
        return grader

    def unsupported(self, node: Node, reason: str) -> Grader:
        self.source.remark(
            node, f"{reason} Its cases are pending until you replace or delete the `unsupported` grader."
        )
        written = {key: node.value[key] for key in ("type", "value", "threshold") if node.value.get(key) is not None}
        return {"check": "unsupported", "reason": reason, **({"value": as_text(written)} if "type" in written else {})}

    def members(self, nodes: list[Node], test: TestCase, as_score: bool) -> list[Grader]:
        weights = [mapping(node).get("weight", 1) for node in nodes]
        graders = [self.grader(node, test, as_score) for node in nodes]
        return [
            grader | ({} if weight == 1 else {"weight": weight})
            for grader, weight in zip(graders, weights, strict=True)
        ]

    def _set(self, node: Node, test: TestCase, as_score: bool) -> Grader:
        threshold = node.value.get("threshold")
        members = self.members(list(self.source.each(node.child("assert"))), test, as_score or threshold is not None)
        return {"combine": members} | ({} if threshold is None else {"pass_at": threshold})

    def _single(self, node: Node, test: TestCase, as_score: bool) -> Grader:
        written = str(node.value.get("type"))
        kind = written.removeprefix("not-")
        threshold = node.value.get("threshold")
        negate = {"negate": True} if kind != written else {}
        config = node.value.get("config") or None
        function: str | CodeFile | None = self._for_node(node) if kind == "javascript" else None
        if kind == "python":
            function = self._python(node, test)
        if function:
            value = self.code.check(
                function, threshold=threshold, negate=bool(negate), as_score=as_score, config=config
            )
            return {"check": "python", "value": value}
        if kind == "javascript":
            given = {key: value for key, value in (("pass_at", threshold), ("config", config)) if value is not None}
            return {"check": "javascript", "value": self.script(node.child("value"), test), **given, **negate}
        if kind not in (*_RUBRICS, *_CHECKS, "similar", "similar:cosine"):
            raise CannotConvert("markscheme has no such check. A rubric or a `python` check can take its place.")
        value = filled(self.source.loaded(node.child("value")), test.variables)
        if kind.startswith("similar"):
            return self._similar(node, test, value, bool(negate)) | negate
        if kind.removeprefix("model-graded-") in _CHANGED_MEANING:
            self.source.remark(node, _CHANGED_MEANING[kind.removeprefix("model-graded-")])
        if kind in _RUBRICS:
            rubric = _rubric(kind, value, threshold) | self._judge(node, test)
            return {"combine": [rubric], **negate} if negate else rubric
        check = _CHECKS[kind](value, threshold)
        # Our `refusal` passes an answer that does not refuse.
        return check | ({"negate": True} if bool(negate) != (kind == "is-refusal") else {})

    def _similar(self, node: Node, test: TestCase, value: Any, negate: bool) -> Grader:
        if negate and isinstance(value, list):
            raise CannotConvert("It has a list, of which any one may differ. Write one assertion for each item.")
        given = node.value.get("provider") or test.options.get("provider")
        given = given.get("embedding", given) if isinstance(given, dict) else given
        id, written = id_and_settings(node.holding(given))
        if ":embedding" in id:
            model = model_settings(self.source, id, written.child("config"), embeddings=True)
        else:
            model = {"model": _DEFAULT_EMBEDDINGS}
            self.source.remark(node, f"`similar` names no model of embeddings, so it uses {_DEFAULT_EMBEDDINGS}.")
        threshold = node.value.get("threshold")
        pass_at = 0.75 if threshold is None else threshold
        return {"check": "similar", "value": _required(value), "pass_at": pass_at, "model": model}

    def _judge(self, node: Node, test: TestCase) -> Grader:
        if node.value.get("rubricPrompt") or test.options.get("rubricPrompt"):
            raise CannotConvert("It has a `rubricPrompt`. Write that as a rubric's `judge_prompt`.")
        given = node.value.get("provider") or test.options.get("provider")
        if isinstance(given, dict) and given.keys() & {"text", "embedding"}:
            given = given.get("text")
        if not given:
            self.judged = True
            return {}
        id, written = id_and_settings(node.holding(given))
        return {"judge": model_settings(self.source, id, written.child("config"))}

    def _python(self, node: Node, test: TestCase) -> str | CodeFile:
        value = str(node.value.get("value"))
        if not is_file(value):
            return self.code.inline(_with_known_context(filled(value, test.variables)))
        code = self.source.code_file(node, value)
        _with_known_context(self.source.text(code.path))
        return code

    def _for_node(self, node: Node) -> CodeFile | None:
        """The file of a `javascript` assertion that the embedded engine cannot run."""
        value = str(node.value.get("value"))
        if not (is_file(value) and is_code(value)):
            return None
        code = self.source.code_file(node, value)
        text = _with_known_context(self.source.text(code.path))
        return code if not code.path.suffix.endswith("js") or _NEEDS_NODE.search(text) else None

    def script(self, node: Node, test: TestCase | None = None) -> str:
        """An assertion's value, which is filled in with the test's vars, or a transform."""
        code = str(node.value)
        if is_file(code) and is_code(code):
            path, function = file_and_function(code)
            if not path.endswith("js"):
                raise CannotConvert(f"{path} is not JavaScript. Do its work in a `python` check.")
            code = _script_body(self.source.text(self.source.files(node, path)[0]), function)
        else:
            code = filled(str(self.source.loaded(node)), test.variables) if test else code
        if _NEEDS_NODE.search(code):
            raise CannotConvert("It uses modules, the network or the process. Rewrite it as a `python` check.")
        try:
            if importlib.util.find_spec("quickjs"):
                check_code(code)  # it is compiled, and not run
        except ValueError as error:
            raise CannotConvert(f"{str(error).capitalize()}.") from None
        self.scripted = True
        return _with_known_context(code.strip())


def _with_known_context(code: str) -> str:
    found = _NOT_IN_CONTEXT.search(code)
    if found:
        raise CannotConvert(f"It reads `{found[1]}` from its context, which has only `vars` and `config` here.")
    return code


def _required(value: Any) -> Any:
    if value is None:
        raise CannotConvert("It has no value or threshold to compare with.")
    return value


def _contains(**settings: Any) -> Callable[[Any, Any], Grader]:
    def convert(value: Any, threshold: Any) -> Grader:
        if "match" in settings:
            items = (
                value if isinstance(value, list) else [item.strip() for item in as_text(_required(value)).split(",")]
            )
            value = list(map(as_text, items))
        return {"check": "contains", "value": value if "match" in settings else as_text(_required(value)), **settings}

    return convert


def _json(**settings: Any) -> Callable[[Any, Any], Grader]:
    def convert(schema: Any, threshold: Any) -> Grader:
        try:
            schema = parse_yaml(schema, "its schema").value if isinstance(schema, str) else schema
        except MarkschemeError as error:
            raise CannotConvert(str(error)) from None
        return {"check": "strict_json", **({"value": schema} if schema else {}), **settings}

    return convert


def _word_count(value: Any, threshold: Any) -> Grader:
    bounds = value if isinstance(value, dict) else {"min": _required(value), "max": value}
    return {"check": "length", "of": "answer.split()", **bounds}


_CHECKS: dict[str, Callable[[Any, Any], Grader]] = {
    "equals": lambda value, _: {"check": "exact", "value": _required(value)},
    "contains": _contains(),
    "icontains": _contains(ignore_case=True),
    "contains-all": _contains(match="all"),
    "contains-any": _contains(match="any"),
    "icontains-all": _contains(match="all", ignore_case=True),
    "icontains-any": _contains(match="any", ignore_case=True),
    "starts-with": lambda value, _: {"check": "regex", "value": "^" + re.escape(as_text(_required(value)))},
    "regex": lambda value, _: {"check": "regex", "value": _python_pattern(as_text(_required(value)))},
    "is-json": _json(),
    "contains-json": _json(embedded=True),
    "is-refusal": lambda *_: {"check": "refusal"},
    "word-count": _word_count,
    "latency": lambda _, threshold: {"check": "latency", "max": _required(threshold)},
    "cost": lambda _, threshold: {"check": "cost", "max": _required(threshold)},
}


def _rubric(kind: str, value: Any, threshold: float | None) -> Grader:
    text = "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(_required(value)).strip()
    if "factuality" in kind:
        text = f"Nothing in the answer disagrees with this reference: {text}"
    if kind == "g-eval":
        return {"rubric": text, "pass_at": _stars(0.7 if threshold is None else threshold)}
    if threshold is None:
        return {"rubric": text, "scale": "pass_fail"}
    scores = [{"name": "meets", "scale": "pass_fail"}, {"name": "score", "pass_at": _stars(threshold)}]
    return {"rubric": text, "scores": scores}


def _stars(share: float) -> float:
    """promptfoo scores from 0 to 1, and our rubrics from 1 to 5."""
    return round(1 + 4 * share, 4)


def _python_pattern(pattern: str) -> str:
    """In JavaScript `$` does not match before a final line break, and `\\w`, `\\d` and `\\b` know only ASCII."""
    tokens = _TOKEN.findall(re.sub(r"\\k<(\w+)>", r"(?P=\1)", pattern))
    is_ascii = any(sign in token for token in tokens for sign in _ASCII_ONLY)
    spaces = {r"\s": r"(?u:\s)", r"\S": r"(?u:\S)"} if is_ascii else {}
    return "(?a)" * is_ascii + "".join((_IN_PYTHON | spaces).get(token, token) for token in tokens)


def _script_body(module: str, function: str) -> str:
    """Statements that define a module's exports, and return what one of them gives."""
    module = re.sub(r"(?m)^export default ", "module.exports = ", module)
    module = re.sub(r"(?m)^export (?=(async )?function|const|let)", "", module)
    called = f"(module.exports.{function} ?? {function})" if function else "module.exports"
    start = "const module = {exports: {}}, exports = module.exports;"
    return f"{start}\n{module.strip()}\n;return {called}(output, context);"
