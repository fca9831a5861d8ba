"""`audit --prompt`: which cases fail without each instruction."""

import json
import shlex
import sys

import pytest
from sdk_agent import SETTINGS, write_agent

import markscheme as ms

PROMPT = "# Rules\n- Be kind.\n- Give the price.\n<format>用中文回答。不要用表情。</format>"
NEEDS = {"q0": ["Give the price."], "q1": ["Give the price.", "用中文回答。"], "q3": ["Never in the prompt."]}
FOUND = [("Be kind.", []), ("Give the price.", ["c0", "c1"]), ("用中文回答。", ["c1"]), ("不要用表情。", [])]


def obeying(request):
    system = request.messages[0]["content"]
    return request.user if all(rule in system for rule in NEEDS.get(request.user, ())) else "wrong"


def model_variant(folder, server, **settings):
    server.reply = obeying
    variant = server.model(system=PROMPT + "\nThe ticket is {{ id }}.", price={"input": 100, "output": 0})
    folder.eval(4, variants={"v": variant}, **{"graders": SETTINGS["graders"], **settings})


def test_a_model_variants_instructions_have_their_cases_and_costs(folder, server):
    model_variant(folder, server)
    ran = folder.cli("audit", "--prompt", "--json")
    found = ran.json
    assert [(item["text"], item["cases"]) for item in found["instructions"]] == FOUND
    assert (ran.code, found["failing"], ran.err.startswith("Estimated: ")) == (0, ["c3"], True)
    first = found["instructions"][0]
    assert (first["status"], first["tokens"], first["usd_per_1000_calls"]) == ("unused", 2, pytest.approx(0.2))
    assert "".join(part["text"] for part in found["prompts"][0]) == PROMPT + "\nThe ticket is {{ id }}."
    assert all("The ticket is c" in request.messages[0]["content"] for request in server.received)
    assert (found["usage"]["calls"], ms.runs()) == (len(server.received), [])
    assert ms.audit_prompt().usage.calls == 0


def test_the_offered_command_drafts_cases_about_an_unused_instruction(folder, server):
    model_variant(folder, server, judge=server.model())
    out = folder.cli("audit", "--prompt").out
    assert "No case depends on 2 instructions." in out
    command = next(shlex.split(line) for line in out.splitlines() if "markscheme generate" in line)
    plan = {"dimensions": [{"name": "mood", "values": ["glad"]}]}
    cases = {"cases": [{"number": n, "input": f"Case {n}"} for n in range(1, 6)]}
    server.reply = lambda request: json.dumps(cases if "wanted" in request.user else plan)
    assert folder.cli(*command[1:]).code == 0
    assert json.loads(server.received[-1].user)["instruction"] == "不要用表情。"


def test_an_agents_requests_are_rewritten_and_each_cases_own_text_stays(folder, server):
    server.reply = obeying
    write_agent(folder, server, PROMPT)
    folder.eval(4, **SETTINGS)
    estimates = []
    found = ms.audit_prompt(on_estimate=lambda estimate: estimates.append((estimate, len(server.received))))
    assert [(item.text, item.cases) for item in found.instructions] == FOUND
    assert all(f"The ticket is about {request.user}." in request.messages[0]["content"] for request in server.received)
    ((estimate, calls_before),) = estimates
    assert (calls_before, estimate.cost_usd) == (4, pytest.approx(estimate.calls / 100))
    assert 0.5 < estimate.calls / len(server.received) < 2


@pytest.mark.parametrize("is_agent", [False, True])
def test_a_budget_stops_it_without_calling_anything_unused_and_it_then_goes_on(folder, server, is_agent):
    model_variant(folder, server)
    if is_agent:
        write_agent(folder, server, PROMPT)
        folder.eval(4, **SETTINGS)
    assert (folder.cli("audit", "--prompt", "--dry-run").code, server.received) == (0, [])
    ran = folder.cli("audit", "--prompt", "--budget", 0.2, "--json")
    assert (ran.code, {item["status"] for item in ran.json["instructions"]}) == (3, {"unknown"})
    assert 10 < len(server.received) <= 20
    assert [(item.text, item.cases) for item in ms.audit_prompt().instructions] == FOUND


def test_a_score_with_no_pass_mark_shows_a_dependence_too(folder, server):
    folder.write("scores.py", "def score(case, attempt): return 0.1 if attempt.answer == 'wrong' else 0.9\n")
    model_variant(folder, server, graders={"quality": {"check": "python", "value": "scores:score"}})
    assert [(item.text, item.cases) for item in ms.audit_prompt().instructions] == FOUND


def test_where_every_case_fails_anyway_no_instruction_is_called_unused(folder, server):
    model_variant(folder, server)
    server.reply = lambda request: "wrong"
    assert {item.status for item in ms.audit_prompt().instructions} == {"unknown"}


@pytest.mark.parametrize(
    ("name", "said"),
    [("log", "recorded answers"), ("bare", "no instruction"), ("plain", "No model call"), ("x", "no variant")],
)
def test_a_variant_with_no_prompt_to_change_is_refused(folder, server, name, said):
    folder.write("plain.py", "def answer(text): return text\n")
    variants = {
        "log": folder.recorded("log", {"c0": "q0"}),
        "bare": server.model(),
        "plain": {"python": "plain:answer"},
    }
    folder.eval(1, variants=variants, graders=SETTINGS["graders"])
    ran = folder.cli("audit", "--prompt", "--variant", name)
    assert (ran.code, said in ran.err, server.received) == (2, True, []), ran.err


PROGRAM = """\
import json, os, sys, urllib.request

question = sys.stdin.read().strip()
messages = [
    {"role": "system", "content": %r},
    {"role": "system", "content": f"Passage {int(question[1:]) %% 2} was retrieved."},
    {"role": "user", "content": question},
]
body = json.dumps({"model": "big", "messages": messages}).encode()
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
request.add_header("Content-Type", "application/json")
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""


@pytest.mark.slow
def test_a_commands_prompt_is_audited_and_a_block_of_passages_is_left_alone(folder, server, monkeypatch):
    server.reply = obeying
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    folder.write("program.py", PROGRAM % PROMPT)
    folder.eval(4, **SETTINGS | {"variants": {"v": {"command": [sys.executable, "program.py"]}}})
    assert [(item.text, item.cases) for item in ms.audit_prompt().instructions] == FOUND
