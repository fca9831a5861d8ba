"""One conversation in every known shape, and short traces for tests."""

import json
from pathlib import Path

SHAPES = {
    path.stem: json.loads(path.read_text(encoding="utf-8"))["trace"]
    for path in sorted((Path(__file__).parent / "core" / "shapes").glob("*.json"))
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
