import pytest
from model_server import Http
from trace_kit import SHAPES, calling

import markscheme

AGENT = """
import json, pathlib

def answer(question):
    return json.loads(pathlib.Path(__file__).with_name("returned.json").read_text())
"""
RECORD = {
    "answer": "Done.",
    "final_state": {"orders": {"7": "refunded"}},
    "reasoning": "It was delivered.",
    "usage": {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42},
    "cost_usd": 0.25,
}
REFUNDED = {"check": "equals", "of": "final_state.orders['7']", "value": "refunded"}


@pytest.fixture(params=["answers", "python", "http"])
def run(request, folder, server):
    """Runs one case, with a variant of each kind that gives this record."""

    def run(record, grader):
        folder.jsonl("returned.json", [record])
        folder.write("agent.py", AGENT)
        server.reply = lambda _: Http(body=record)
        variant = {
            "answers": folder.recorded("logged", {"c0": record}),
            "python": {"python": "agent:answer"},
            "http": {"http": {"url": server.url}},
        }[request.param]
        folder.eval(1, variants={"v": variant}, graders={"g": grader})
        return markscheme.run(folder.path).runs[0], folder.lines("v")["c0"]

    return run


def test_the_optional_fields_are_stored_graded_and_measured(run):
    result, line = run(RECORD, REFUNDED)
    assert (line["verdict"], line["final_state"], line["reasoning"]) == (
        "pass",
        RECORD["final_state"],
        RECORD["reasoning"],
    )
    assert (result.metrics["avg_tokens"].value, result.metrics["avg_cost_usd"].value) == (42, 0.25)


def test_a_field_that_cannot_be_used_is_ignored_with_a_warning(run):
    record = {"answer": "q0", "usage": "internal", "reasoning": [1], "cost_usd": -1, "costs_usd": 3}
    result, line = run(record, {"check": "equals"})
    assert line["verdict"] == "pass"
    assert not line.keys() & {"tokens", "cost", "reasoning"}
    assert [sum(f"`{key}` was ignored" in note for note in result.notes) for key in list(record)[1:]] == [1, 1, 1, 0]


def test_a_missing_final_state_is_pending(run):
    assert run({"answer": "Done."}, REFUNDED)[1]["judgments"]["g"]["problem"] == "missing_final_state"


def test_a_users_check_and_export_get_the_trace_as_it_was_returned(run, folder):
    folder.write("mine.py", "def check(case, attempt):\n    return 'resourceSpans' in attempt.trace\n")
    trace = SHAPES["otel-genai-otlp"]
    _, line = run({"answer": "Done.", "trace": trace}, {"check": "python", "value": "mine:check"})
    assert (line["verdict"], line["trace"]) == ("pass", trace)


@pytest.mark.parametrize("returned", [calling("refund"), {"messages": calling("refund")}])
def test_a_function_may_return_its_messages_alone(folder, returned):
    folder.jsonl("returned.json", [returned])
    folder.write("agent.py", AGENT)
    graders = {"g": {"check": "tool_calls", "value": "refund"}}
    folder.eval(1, variants={"v": {"python": "agent:answer"}}, graders=graders)
    markscheme.run(folder.path)
    line = folder.lines("v")["c0"]
    assert (line["answer"], line["verdict"], line["trace"]) == ("Done.", "pass", returned)
