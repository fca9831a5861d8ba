"""One conversation in every known shape, and ways to grade traces."""

import json
from pathlib import Path

import markscheme

SHAPES = {
    path.stem: json.loads(path.read_text(encoding="utf-8"))["trace"]
    for path in sorted((Path(__file__).parent / "shapes").glob("*.json"))
}


def calling(*calls, answer="Done."):
    """An OpenAI-style trace. Each call is a name, or a name with its arguments."""
    trace = [{"role": "user", "content": "Help."}]
    for number, call in enumerate(calls):
        name, arguments = (call, {}) if isinstance(call, str) else call
        function = {"name": name, "arguments": json.dumps(arguments)}
        trace.append({"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": function}]})
        trace.append({"role": "tool", "tool_call_id": f"c{number}", "content": "ok"})
    return [*trace, {"role": "assistant", "content": answer}]


def graded(folder, rows, **settings):
    """Each row is a grader, the fields of an answer record and, optionally, those of a case. Gives the judgments."""
    cases = [
        {"id": f"c{n}", "input": "q", "graders": {"g": row[0]}, **(row[2] if row[2:] else {})}
        for n, row in enumerate(rows)
    ]
    answers = {f"c{n}": {"answer": "Done.", **row[1]} for n, row in enumerate(rows)}
    folder.eval(cases, variants={"logged": folder.recorded("logged", answers)}, **settings)
    markscheme.run(folder.path)
    return [line["judgments"]["g"] for line in folder.lines("logged").values()]


def expect(folder, *rows, **settings):
    """Each row begins with what must come of it: pass, fail, a problem, or a score that decides nothing."""
    found = graded(folder, [row[1:] for row in rows], **settings)
    got = [item["problem"] or item["outcome"] or round(item["score"], 4) for item in found]
    assert [(result, *row[1:]) for result, row in zip(got, rows, strict=True)] == list(rows)
    return found
