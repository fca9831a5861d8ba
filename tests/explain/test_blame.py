"""`blame` over edits and over commits."""

import itertools
import json
import random
import shlex
from pathlib import Path

import pytest
from repositories import Repository
from sdk_agent import SETTINGS, write_agent

import markscheme as ms
from markscheme.explain.blame import MOST_OPEN_COMMITS

EQUALS = {"same": {"check": "equals"}}
RULES = [f"Follow rule number {n}." for n in range(10)]
AGENT = "def answer(text):\n    return 'wrong' if text in {broken} else text\n"


def prompts(folder, server, reply, cases=12, **new):
    """`reply` gets the system prompt, the question and the request."""
    server.reply = lambda request: reply(request.messages[0]["content"], request.user, request)
    price = {"input": 100, "output": 0}  # a cent for each call
    old = server.model(system="Answer.", price=price)
    variants = {"old": old, "new": old | {"system": "\n\n".join(["Answer.", *RULES])} | new}
    folder.eval(cases, variants=variants, graders=EQUALS)


def breaks(rule, *questions):
    return lambda system, question, request: "wrong" if RULES[rule] in system and question in questions else question


def causes(result):
    return {cause.edit or cause.subject: sorted(cause.cases) for cause in result.causes}


def test_each_case_is_traced_to_its_own_edit_and_only_broken_cases_are_run(folder, server):
    def reply(system, question, request):
        hot = question == "q5" and request.body.get("temperature") == 2
        return "wrong" if hot else breaks(3, "q1", "q2")(system, question, request)

    prompts(folder, server, reply, params={"temperature": 2})
    command = folder.cli("run").out.splitlines()[-1]
    assert command == "To find what broke each case: markscheme blame old new"
    assert folder.cli("report").out.endswith("`markscheme blame old new`\n")
    server.received.clear()
    found = folder.cli("blame", "old", "new", "--json").json
    assert [(cause["edit"], cause["cases"], "commit" in cause) for cause in found["causes"]] == [
        ('system: added "Follow rule number 3."', ["c1", "c2"], False),
        ("params.temperature: unset → 2", ["c5"], False),
    ]
    assert {request.user for request in server.received} == {"q1", "q2", "q5"}
    assert (found["usage"]["calls"], len(ms.runs())) == (len(server.received), 2)
    assert ms.blame("old", "new").usage.calls == 0


def test_a_case_that_needs_two_edits_is_unexplained(folder, server):
    prompts(
        folder,
        server,
        lambda system, question, _: (
            "wrong" if RULES[2] in system and RULES[7] in system and question == "q1" else question
        ),
    )
    result = ms.blame("old", "new")
    assert (result.causes, [(item.case, item.why) for item in result.unexplained]) == ([], [("c1", "no_single_cause")])


def test_noise_names_no_edit(folder, server):
    chance = random.Random(3)
    prompts(folder, server, lambda system, question, _: question if chance.random() < 0.6 else "wrong")
    result = ms.blame("old", "new", concurrency=1)
    assert (result.causes, bool(result.unexplained)) == ([], True)


def test_a_dry_run_calls_nothing_and_a_budget_stops_a_search_that_then_goes_on(folder, server):
    prompts(folder, server, breaks(8, "q1"))
    assert (ms.blame_dry_run("old", "new").calls, server.received) == (24, [])
    ms.run()
    server.received.clear()
    assert (20 < folder.cli("blame", "old", "new", "--dry-run", "--json").json["calls"] < 50, server.received) == (
        True,
        [],
    )
    ran = folder.cli("blame", "old", "new", "--budget", 0.05)
    assert (ran.code, "budget" in ran.out, len(server.received) <= 5) == (3, True, True)
    assert causes(ms.blame("old", "new")) == {'system: added "Follow rule number 8."': ["c1"]}


def test_a_pinned_run_of_the_same_variant_is_split_into_edits_too(folder, server):
    server.reply = lambda request: breaks(0, "q1")(request.messages[0]["content"], request.user, request)
    folder.eval(4, variants={"v": server.model(system="Answer.")}, graders=EQUALS)
    ms.baseline(ms.run().runs[0].id)
    folder.eval(4, variants={"v": server.model(system=f"Answer. {RULES[0]} {RULES[1]}")}, graders=EQUALS)
    assert 'added "Follow rule number 0."' in folder.cli(*shlex.split(ms.run().blame_command)[1:]).out


def test_the_users_function_is_not_called_twice_for_one_sample(folder):
    def model(messages):
        with (folder.path / "calls").open("a") as file:
            file.write("x")
        return breaks(1, "q")(messages[0]["content"], messages[1]["content"], None)

    variants = {"old": {"model": model, "system": RULES[0]}, "new": {"model": model, "system": " ".join(RULES)}}
    made = ms.Eval(cases=[{"input": "q", "expected": "q"}], variants=variants, graders=EQUALS)
    first, calls = ms.blame("old", "new", project=made), (folder.path / "calls").read_text()
    assert [cause.edit for cause in first.causes] == ['system: added "Follow rule number 1."']
    assert (ms.blame("old", "new", project=made).causes, (folder.path / "calls").read_text()) == (first.causes, calls)


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["a"], "Name two variants"),
        (["a", "log"], "recorded answers"),
        (["a", "b"], "same settings"),
        (["a", "x"], "no run"),
    ],
)
def test_what_cannot_be_searched_is_refused_before_any_call(folder, server, args, said):
    folder.eval(
        1,
        variants={"a": server.model(), "b": server.model(), "log": folder.recorded("log", {"c0": "q0"})},
        graders=EQUALS,
    )
    ran = folder.cli("blame", *args)
    assert (ran.code, said in ran.err, server.received) == (2, True, []), ran.err


def history(folder, *commits):
    repository = Repository(folder.path)
    repository.eval(6, variants={"v": {"python": "blamed:answer"}}, graders=EQUALS)
    repository.write("blamed.py", AGENT.format(broken=[]))
    repository.commit()
    repository.git("checkout", "-q", "-b", "change")
    for subject, broken in commits:
        repository.write("blamed.py", "def (" if broken is None else AGENT.format(broken=broken))
        repository.git("commit", "-qam", subject, "--allow-empty")
    return repository


def test_commits_that_cannot_run_are_skipped_and_uncommitted_changes_are_searched(folder):
    repository = history(
        folder,
        ("Tidy", []),
        ("Work in progress", None),
        ("Finish", []),
        ("Shorten 回答", ["q1", "q2"]),
        ("Docs", ["q1", "q2"]),
    )
    folder.write("blamed.py", AGENT.format(broken=["q1", "q2", "q4"]))
    result = ms.blame(baseline="git:main")
    assert causes(result) == {"Shorten 回答": ["c1", "c2"], "Changes not yet committed": ["c4"]}
    assert (result.causes[0].commit, result.searched) == (repository.git("rev-parse", "HEAD~1").strip(), 5)


def test_a_commit_after_one_that_cannot_run_is_not_guessed(folder):
    repository = history(folder, ("Work in progress", None), ("Finish", ["q1"]))
    result = ms.blame(baseline="git:main")
    commits = repository.git("rev-list", "--reverse", "main..").split()
    assert (result.causes, [(item.why, item.commits) for item in result.unexplained]) == ([], [("cannot_run", commits)])


RULE = "Never give a price."


def failing_by(request):
    """q1 breaks on a rule, q2 on a tool's description, and q3 on the small model."""
    body = request.body
    causes = {
        "q1": RULE in body["messages"][0]["content"],
        "q2": "Seldom" in json.dumps(body.get("tools")),
        "q3": body["model"] == "small",
    }
    return "wrong" if causes.get(request.user) else request.user


def test_an_agents_commits_and_uncommitted_edits_are_traced_to_the_line_or_to_the_code(repo, server):
    server.reply = failing_by
    repo.eval(6, **SETTINGS)
    write_agent(repo, server, "Be kind.")
    repo.commit()
    repo.git("checkout", "-q", "-b", "change")
    edited = {"system": f"Be kind.\nBe brief. {RULE}\nSign off.", "result": "reply.replace('q4', 'wrong')"}
    write_agent(repo, server, **edited)
    commit = repo.commit()
    write_agent(repo, server, **edited, tool="Finds an order. Seldom use it.", model="small")

    ran = repo.cli("blame", "--baseline", "git:main", "--json")
    assert {tuple(item["cases"]): (item["commit"], item["edit"], item["in_code"]) for item in ran.json["causes"]} == {
        ("c1",): (commit, f'system: added "{RULE}"', False),
        ("c2",): ("working tree", 'tools.find.description: added "Seldom use it."', False),
        ("c3",): ("working tree", "model: big → small", False),
        ("c4",): (commit, None, True),
    }
    report = Path(ran.json["report"]).read_text()
    assert "The cause is in the code. It fails also with the earlier prompts" in report


@pytest.mark.slow
def test_a_harmful_line_is_found_beside_one_that_the_new_code_needs(repo, server):
    server.reply = lambda request: failing_by(request) + "!" * ("Shout." in request.messages[0]["content"])
    repo.eval(3, **SETTINGS)
    write_agent(repo, server, "Be kind.")
    repo.commit()
    write_agent(repo, server, f"Be kind. Shout. {RULE}", result="reply[:-1]")
    assert causes(ms.blame(baseline="git:main")) == {f'system: added "{RULE}"': ["c1"]}


def test_a_commit_to_a_model_variants_prompt_file_is_traced_to_the_line(repo, server):
    server.reply = failing_by
    repo.eval(3, variants={"v": server.model(system={"file": "prompt.md"})}, graders=EQUALS)
    repo.write("prompt.md", "Be kind.\n")
    repo.commit()
    repo.write("prompt.md", f"Be brief.\nBe kind.\n{RULE}\n")
    commit = repo.commit()
    (cause,) = ms.blame(baseline="git:HEAD~1").causes
    assert (cause.commit, cause.edit, cause.cases) == (commit, f'system: added "{RULE}"', ["c1"])


def test_a_commit_to_a_python_tools_docstring_is_traced_to_the_line(repo, server):
    server.reply = failing_by
    repo.eval(3, variants={"v": server.model(tools={"find": {"python": "shop:find"}})}, graders=EQUALS)
    for docstring in ("Finds an order.", "Finds an order. Seldom use it. It is quick."):
        repo.write("shop.py", f"def find(id: int):\n    {docstring!r}\n")
        repo.commit()
    assert causes(ms.blame(baseline="git:HEAD~1")) == {'tools.find.description: added "Seldom use it."': ["c2"]}


def test_two_functions_are_told_apart_by_their_requests(folder, server):
    server.reply = failing_by
    write_agent(folder, server, "Be kind.")
    (folder.path / "agent.py").rename(folder.path / "first.py")
    write_agent(folder, server, f"{RULE} Be kind. Be brief.")
    folder.eval(3, **SETTINGS | {"variants": {"old": {"python": "first:answer"}, "new": {"python": "agent:answer"}}})
    assert causes(ms.blame("old", "new")) == {f'system: added "{RULE}"': ["c1"]}


@pytest.mark.slow
def test_a_simulated_users_prompt_and_words_are_no_part_of_the_agents(repo, server):
    openings = (f"Opening {number}" for number in itertools.count())

    def reply(request):
        if request.model == "user":
            return json.dumps({"message": next(openings), "done": False})
        return "wrong" if RULE in request.messages[0]["content"] else "right"

    server.reply = reply
    cases = [{"id": f"c{n}", "input": f"Goal {n}", "expected": "right"} for n in range(2)]
    repo.eval(cases, **SETTINGS, conversation={"user": server.model("user"), "goal_from": "input", "max_turns": 1})
    for system in ("Be kind.", f"Be kind. {RULE}"):
        write_agent(repo, server, system)
        agent = (repo.path / "agent.py").read_text()
        repo.write("agent.py", agent.replace("(text):", "(messages):\n    text = messages[-1]['content']"))
        if RULE not in system:
            repo.commit()
            assert [item.text for item in ms.audit_prompt().instructions] == ["Be kind."]
    assert causes(ms.blame(baseline="git:main")) == {f'system: added "{RULE}"': ["c0", "c1"]}


COUNTING_AGENT = """\
import os, pathlib

pathlib.Path({folder!r}, str(os.getpid())).write_text(os.path.dirname(__file__))


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def answer(text):
    alive = sum(is_alive(int(name)) for name in os.listdir({folder!r}))
    with open({folder!r} + ".log", "a") as log:
        print(alive, file=log)
    return "wrong" if text in {broken} else text
"""


@pytest.mark.slow
def test_fifty_commits_take_a_bounded_number_of_workers_and_copies(repo, tmp_path_factory):
    workers = tmp_path_factory.mktemp("workers")
    commits = []
    for number in range(51):
        broken = [f"q{case}" for case in range(6) if number >= 3 + 9 * case]
        repo.write("agent.py", COUNTING_AGENT.format(folder=str(workers), broken=broken) + f"# {number}\n")
        commits.append(repo.commit())
    result = ms.blame(baseline=f"git:{commits[0]}")
    assert {cause.commit: cause.cases for cause in result.causes} == {commits[3 + 9 * n]: [f"c{n}"] for n in range(6)}
    copies = [file.read_text() for file in workers.iterdir()]
    most_alive = max(map(int, workers.with_suffix(".log").read_text().split()))
    assert len(copies) > 12
    assert max(len(set(copies)), most_alive) <= MOST_OPEN_COMMITS + 2
