"""Runs users' JavaScript in QuickJS. The engine has no modules, files, network or timers."""

import asyncio
import importlib.util
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import Pending
from markscheme.core.text import shorten
from markscheme.core.values import Attempt, Case

_RUN = """
globalThis.console = new Proxy({}, {get: () => () => {}});
globalThis.structuredClone = (value) => JSON.parse(JSON.stringify(value));
(bodies, given) => {
  const [output, known = {}] = JSON.parse(given), stringify = JSON.stringify;
  const context = new Proxy(known, {get(target, key) {
    if (key in target || !/^(prompt|test|provider|providerResponse|logProbs|metadata|trace)$/.test(String(key)))
      return target[key];
    throw new ReferenceError(`context.${key} is not available`);
  }});
  let code, result;
  for (const body of JSON.parse(bodies)) {
    try { code = new Function("output", "context", body); break; }
    catch (error) { result = stringify({error: String(error)}); }
  }
  if (code && given !== "[]") {
    result = undefined;
    (async () => stringify({value: await code(output, context)}))().then(
      (text) => { result = text; },
      // With no memory left, the engine throws null.
      (error) => { result = stringify({error: String(error ?? "InternalError: out of memory")}); },
    );
  }
  return () => code && given === "[]" ? "{}" : result;
}
"""


class Thrown(Exception):
    """The code threw an error on this answer."""


@dataclass(frozen=True)
class Transformed(Attempt):
    """An attempt that a transform has rewritten. `answer` is the text of `value`, which may be any JSON."""

    value: Any = None


def output_of(attempt: Attempt) -> Any:
    """A provider that was imported from promptfoo keeps an answer that is an object in its final state."""
    if isinstance(attempt, Transformed):
        return attempt.value
    state = attempt.final_state if isinstance(attempt.final_state, dict) else {}
    return state.get("structured_output", attempt.answer)


def check_code(code: str) -> None:
    """Raises ValueError if there is no engine, or the code does not compile."""
    if importlib.util.find_spec("quickjs") is None:
        raise ValueError(
            'JavaScript needs the `javascript` extra. In markscheme\'s folder: pip install ".[javascript]"'
        )
    try:
        error = _evaluate(code, []).get("error")
    except Pending as pending:
        error = str(pending)
    if error:
        raise ValueError(f"this is not valid JavaScript: {error}")


async def run_code(code: str, output: Any, case: Case, config: Mapping[str, Any] | None = None) -> Any:
    """What the code returns, as JSON values. Raises Thrown, or Pending where the fault is not the answer's."""
    variables = {name: value for name, value in case.variables().items() if name not in ("id", "tags")}
    context = {
        "vars": variables | (case.input if isinstance(case.input, dict) else {}),
        **({"config": config} if config else {}),
    }
    result = await asyncio.to_thread(_evaluate, code, [output, context])
    if "error" not in result:
        return result.get("value")
    error = shorten(result["error"], 200)
    if error.startswith(("InternalError", "RangeError: Maximum call stack")):
        raise _over_limit(error)
    if error.startswith("ReferenceError"):
        raise Pending("check_failed", f"The JavaScript uses a name that the engine does not have: {error}.")
    raise Thrown(error)


def _bodies(code: str) -> list[str]:
    """The function bodies that the code may mean. The first that compiles is used."""
    code = code.strip()
    expression = f"return (\n{code.rstrip('; ')}\n)"
    if "\n" in code or not re.match(r"(const|let|var)\s", code):
        return [expression, code]
    # Declarations, then an expression. A semicolon inside a string or a block gives a body that does not compile.
    code = code.rstrip("; ")
    ends = [found.end() for found in re.finditer(";", code)][::-1][:50]
    returning = [f"{code[:end]} return (\n{code[end:]}\n)" for end in ends]
    return [code] if re.search(r";\s*return\b[^;}]*$", code) else [*returning, code]


def _evaluate(code: str, arguments: list[Any]) -> dict[str, Any]:
    """With no arguments it only compiles. Each call has a new engine, so no answer can affect another."""
    import quickjs

    engine = quickjs.Context()
    engine.set_memory_limit(limits.JAVASCRIPT_BYTES)
    engine.set_time_limit(limits.JAVASCRIPT_SECONDS)
    deadline = time.thread_time() + limits.JAVASCRIPT_SECONDS
    try:
        result = engine.eval(_RUN)(json.dumps(_bodies(code)), json.dumps(arguments))
        while (text := result()) is None and engine.execute_pending_job():
            if time.thread_time() > deadline:
                raise _over_limit("it was interrupted")
    except quickjs.JSException as error:
        raise _over_limit(str(error).partition("\n")[0]) from None
    if text is None:
        raise Pending("check_failed", "The JavaScript did not finish: it waits for a promise that is never resolved.")
    found: dict[str, Any] = json.loads(text)
    return found


def _over_limit(cause: str) -> Pending:
    return Pending(
        "check_failed",
        f"The JavaScript was stopped ({cause}). Its limits are {limits.JAVASCRIPT_SECONDS:g} s and "
        f"{limits.JAVASCRIPT_BYTES // 1_000_000} MB. Simplify the code.",
    )
