"""`audit`: what is wrong with a suite, from its cases and stored runs."""

import itertools
import json
from collections import Counter

import pytest
from sdk_agent import write_agent

import markscheme as ms
from markscheme.explain.suspects import PASSED, suspicions

EQUALS = {"same": {"check": "equals"}}


def answering(folder, cases, graders=EQUALS, **wrong):
    """Each variant gives the expected answers, but for those that are named."""
    right = {case["id"]: case["expected"] for case in cases}
    variants = {name: folder.recorded(name, right | own) for name, own in wrong.items()}
    folder.eval(cases, variants=variants, graders=graders)
    ms.run()


def numbered(count):
    return [{"id": f"c{n}", "input": f"Question {n}", "expected": str(100 + n)} for n in range(count)]


def test_good_variants_that_agree_outrank_poor_ones_and_a_hard_case_is_not_suspect(folder):
    poor = {f"c{n}": f"guess {n}" for n in range(5, 15)}
    answering(
        folder,
        numbered(30),
        good={"c0": "7", "c1": "1", "c2": "8"},
        fine={"c0": "7", "c1": "2", "c2": "8"},
        poor={**poor, "c0": "7", "c1": "3", "c3": "9"},
        worse={**{case: f"{text}0" for case, text in poor.items()}, "c0": "7", "c1": "4", "c3": "9"},
    )
    found = folder.cli("audit", "--json").json
    assert [(item["case"], item["answer"]) for item in found["suspect"]] == [("c0", "7"), ("c2", "8")]
    assert found["suspect"][0]["reason"] == "4 of 4 variants answer “7”, not “100”. None passed."
    assert "→ Check the expected answer." in folder.cli("audit").out

    folder.jsonl("cases.jsonl", [numbered(1)[0] | {"expected": "7"}, *numbered(30)[1:]])
    assert [item.case for item in ms.audit().suspect] == ["c2"]


def test_answers_agree_on_their_number_or_label_whatever_their_words(folder):
    answering(folder, numbered(20), {"n": {"check": "number"}}, a={"c4": "3 × 4 = 12"}, b={"c4": "I make it 12.0."})
    assert [item.case for item in ms.audit().suspect] == ["c4"]
    cases = [{"id": f"c{n}", "input": f"问题{n}", "expected": ["退款", "物流"][n % 2]} for n in range(20)]
    answering(folder, cases, {"has": {"check": "contains"}}, a={"c1": "这是退款问题"}, b={"c1": "类别：退款。"})
    assert [item.case for item in ms.audit().suspect] == ["c1"]


def test_a_stock_reply_and_a_fault_of_style_do_not_make_the_expected_answer_suspect(folder):
    unsure = {f"c{n}": "I do not know." for n in range(1, 6)}
    own = unsure | {"c0": "100, of course, as everybody knows well", "c9": "5"}
    graders = {"has": {"check": "contains"}, "short": {"check": "length", "max": 20}}
    answering(folder, numbered(40), graders, a=own, b=own)
    found = [item.case for item in ms.audit().suspect]
    assert (found[0], "c0" in found) == ("c9", False)


def test_most_wrong_keys_of_mmlu_that_can_be_found_are_among_the_first_fifty(public_data):
    rows = public_data("mmlu-redux.jsonl")
    votes = {
        row["id"]: {
            str(model): Counter([PASSED if answer == row["expected"] else answer])
            for model, answer in enumerate(row["answers"])
            if answer
        }
        for row in rows
    }
    wrong = {row["id"] for row in rows if row["label"] == "wrong_groundtruth"}
    assert sum(item.case in wrong for item in suspicions(votes)[:50]) >= 21


def test_a_flaky_case_has_its_share_and_reused_replies_are_not_repeats(folder, server):
    turns = {"q1": itertools.cycle(["q1", "no"]), "q2": itertools.cycle(["q2", "q2", "q2", "no"])}
    server.reply = lambda request: next(turns[request.user]) if request.user in turns else request.user
    folder.eval(6, variants={"v": server.model()}, graders=EQUALS, samples={"n": 4})
    ms.run(concurrency=1)
    ms.run()
    server.received.clear()
    found = ms.audit()
    assert [(item.case, item.varies, item.attempts, item.mean) for item in found.flaky] == [
        ("c1", "answer", 4, 0.5),
        ("c2", "answer", 4, 0.75),
    ]
    assert found.flaky[0].noise_share == pytest.approx((1 / 3) / (1 / 3 + 1 / 4))
    assert (found.sensitivity.noise_is_measured, server.received) == (True, [])


def test_a_judge_that_varies_on_one_answer_is_told_from_an_answer_that_varies(folder, server):
    scores = itertools.cycle([5, 1])
    server.reply = lambda request: json.dumps({"reason": "So.", "score": next(scores) if "q1" in request.user else 5})
    folder.write("steady.py", "def answer(text): return text\n")
    graders = {"good": {"rubric": "It is good.", "pass_at": 4}}
    folder.eval(3, variants={"v": {"python": "steady:answer"}}, judge=server.model(), graders=graders)
    ms.run()
    ms.run(fresh=True)
    assert [(item.case, item.varies) for item in ms.audit().flaky] == [("c1", "judge")]


def test_duplicates_that_disagree_come_first_and_need_no_run(folder):
    question = "How many days do I have to return a pair of shoes that I bought in your shop"
    rows = [
        ("a1", "你们的退货期限是多少天", "三十天"),
        ("a2", "你们的退货期限是多少天", "三十天"),
        ("b1", f"{question}?", "Thirty"),
        ("b2", f"{question} online?", "Fourteen"),
        ("c1", "Who runs the shop?", "Ann"),
        ("c2", "who runs  the shop?", "Bob"),
        ("d1", "What is the total price of 3 pairs of the red shoes that are in the window of the shop?", "30"),
        ("d2", "What is the total price of 4 pairs of the red shoes that are in the window of the shop?", "40"),
    ]
    cases = [{"id": id, "input": text, "expected": expected} for id, text, expected in rows]
    cases += [{"id": f"e{n}", "input": "Sum it up.", "expected": f"x{n}", "article": f"Text {n}"} for n in range(2)]
    variant = {"model": "openai:m", "prompt": "{{article}} {{input}}"}
    folder.eval([{"article": "", **case} for case in cases], variants={"v": variant}, graders=EQUALS)
    found = ms.audit()
    assert [(item.cases, item.exact, item.disagree) for item in found.duplicates] == [
        (["c1", "c2"], True, True),
        (["b1", "b2"], False, True),
        (["a1", "a2"], True, False),
    ]
    assert (found.sensitivity, found.cannot_tell[0][:20]) == (None, "Nothing has been run")
    assert not (folder.path / ".markscheme").exists()


def test_an_answer_in_the_prompt_is_found_but_a_listed_label_is_not(folder):
    capitals = {"Peru": "Lima", "Chile": "Santiago", "Cuba": "Havana", "Mali": "Bamako", "Togo": "Lome"}
    cases = [{"id": land, "input": f"Capital of {land}?", "expected": city} for land, city in capitals.items()]
    cases[2]["input"] = "Is Havana the capital of Cuba, or which is?"
    system = "Name the city. Example: Capital of Peru? Lima. We are based in Santiago."
    folder.eval(cases, variants={"v": {"model": "openai:m", "system": system}}, graders=EQUALS)
    assert [(item.case, item.where) for item in ms.audit().answer_in_prompt] == [
        ("Peru", "v"),
        ("Chile", "v"),
        ("Cuba", "input"),
    ]
    cases = [{"id": f"c{n}", "input": f"Text {n}", "expected": ["refund", "other"][n % 2]} for n in range(6)]
    folder.eval(cases, variants={"v": {"model": "openai:m", "system": "Say refund, or not."}}, graders=EQUALS)
    assert ms.audit().answer_in_prompt == []


def test_idle_graders(folder):
    graders = EQUALS | {"has": {"check": "contains"}, "polite": {"check": "contains", "value": "idiot", "negate": True}}
    answering(folder, numbered(12), graders, v={"c0": "x", "c1": "y", "c2": "z"})
    found = ms.audit()
    assert [(item.grader, item.kind, item.other) for item in found.idle_graders] == [
        ("polite", "never_failed", None),
        ("same", "same_as_another", "has"),
        ("polite", "passes_empty", None),
    ]
    assert "two variants or more" in found.cannot_tell[0]

    folder.eval(variants={}, graders={"polite": graders["polite"] | {"value": "fool"}})
    found = ms.audit()
    assert [item.reason for item in found.idle_graders] == [
        "An empty answer passes it, in 12 cases. No other grader fails that answer in c0, c1, c2 and 9 more."
    ]
    assert "markscheme rejudge" in found.cannot_tell[-1]


def test_a_steady_suite_is_helped_by_more_cases_and_not_by_more_samples(folder, server):
    server.reply = lambda request: request.user
    folder.eval(50, variants={"v": server.model()}, graders=EQUALS, samples={"n": 2})
    ms.run()
    found = ms.audit().sensitivity
    # With no noise, d = z √(d (1 − d) / n), so d = z² / (n + z²), where z² = (1.645 + 0.842)² = 6.185.
    assert (found.drop, found.cases_to_halve, found.samples_to_halve) == (
        pytest.approx(6.185 / 56.185, 1e-3),
        107,
        None,
    )


def test_a_python_check_is_tried_on_an_empty_answer_but_calls_no_model(folder, server):
    write_agent(folder, server, "Judge it.")
    folder.write(
        "checks.py",
        "import agent\n"
        "def polite(case, attempt): return 'fool' not in attempt.answer\n"
        "def judged(case, attempt): return bool(agent.answer('x'))\n",
    )
    graders = {name: {"check": "python", "value": f"checks:{name}"} for name in ("polite", "judged")}
    folder.eval(2, variants={"v": server.model()}, judge=server.model(), graders=graders | {"good": {"must": "Helps."}})
    assert ([(item.grader, item.kind) for item in ms.audit().idle_graders], server.received) == (
        [("polite", "passes_empty")],
        [],
    )
