import json
import math
import random

import pytest
from grading import expect, grade, packets, refusal, run

from markscheme.core import limits

GROUNDED = {"citations": "grounded"}


def retrieved(*ids):
    return {"answer": "Done.", "evidence": [{"id": id, "text": "Text."} for id in ids]}


def measure(name, value, **settings):
    return {"check": "retrieval", "measure": name, "value": value, **settings}


def test_retrieval_figures_worked_by_hand(folder):
    found = retrieved("x", "a", "a", "y", "b")
    from_faq = {"answer": "A", "evidence": [{"id": 1, "doc": "faq", "text": "T"}]}
    ndcg = (1 / math.log2(3) + 3 / math.log2(5)) / (3 + 1 / math.log2(3))
    expect(
        folder,
        (0.6667, measure("recall", ["a", "b", "c"]), found),
        (0.5, measure("recall", "a, b", at=3), found),
        (0.5, measure("precision", ["a", "b"]), found),
        (0.2, measure("precision", ["a", "b"], at=10), found),
        (0.5, measure("mrr", ["b", "a"]), found),
        (round(ndcg, 4), measure("ndcg", {"a": 1, "b": 3, "x": 0}), found),
        (1, measure("recall", [7]), retrieved(7)),
        (1, measure("recall", ["faq"], of="evidence | map(attribute='doc') | list"), from_faq),
        (0, measure("precision", ["a"]), retrieved()),
        ("fail", measure("recall", ["a", "c"], pass_at=1), found),
        ("missing_evidence", measure("recall", ["a"]), "Done."),
        ("invalid_expected", {"check": "retrieval"}, found, {"expected": [["a"]]}),
    )
    assert "nothing to measure" in refusal(folder, measure("recall", []))
    assert "need `pass_at`" in refusal(folder, measure("recall", ["a"], red_line=True))


@pytest.mark.frameworks
@pytest.mark.parametrize("at", [None, 1, 3, 10])
def test_retrieval_figures_equal_ir_measures(folder, at):
    import ir_measures

    rng, ids = random.Random(at or 0), [f"d{n}" for n in range(12)]
    results = {f"q{n}": rng.choices(ids, k=rng.randrange(12)) for n in range(100)}
    grades = {q: {id: rng.randrange(4) for id in rng.sample(ids, 5)} | {rng.choice(ids): 1} for q in results}
    assert [] in results.values() and any(len(set(found)) < len(found) for found in results.values())
    names = {"recall": "R", "precision": "P", "mrr": "RR", "ndcg": "nDCG"}
    graders = {name: {"check": "retrieval", "measure": name, **({"at": at} if at else {})} for name in names}
    cases = {q: {"expected": grades[q]} for q in results}
    run(folder, {q: retrieved(*found) for q, found in results.items()}, cases, graders=graders)
    lines = folder.lines("logged")
    ranked = {q: {id: -float(found.index(id)) for id in found} for q, found in results.items()}
    for name, theirs in names.items():
        parsed = ir_measures.parse_measure(f"{theirs}@{at}" if at else f"Set{theirs}" if len(theirs) == 1 else theirs)
        wanted = {item.query_id: item.value for item in ir_measures.iter_calc([parsed], grades, ranked)}
        assert {q: line["judgments"][name]["score"] for q, line in lines.items()} == pytest.approx(wanted)


def test_fields_gives_the_share_right_and_each_fields_accuracy(folder):
    expected = {"name": "李雷", "total": 19.5, "address": {"city": "Oslo"}, "note": None}
    answers = {
        "right": f"```json\n{json.dumps(expected | {'extra': 1})}\n```",
        "half": json.dumps({"name": "李雷", "total": 19, "address": {"city": "Oslo"}}),
        "prose": "I cannot read it.",
    }
    cases = {id: {"expected": expected} for id in answers}
    result = run(folder, answers, cases, graders={"g": {"check": "fields", "pass_at": 1}})
    assert (result.metrics["g"].value, result.cases["pass"]) == (0.5, 1)
    accuracy = {name: (field.right, field.total) for name, field in result.fields["g"].items()}
    assert accuracy == {"name": (2, 3), "total": (1, 3), "address.city": (2, 3), "note": (1, 3)}
    reason = folder.lines("logged")["half"]["judgments"]["g"]["reason"]
    assert "`total` is 19, not 19.5" in reason and "`note` is missing" in reason


def test_a_question_with_nothing_relevant_is_left_out_of_the_measure(folder):
    cases = {"none": {"expected": []}, "one": {"expected": ["a"]}}
    graders = {"g": {"check": "retrieval"}, "h": {"must": "Finds it.", "by": {"check": "retrieval", "pass_at": 1}}}
    result = run(folder, dict.fromkeys(cases, retrieved("a")), cases, graders=graders)
    assert [(item.value, item.scored, item.total) for item in map(result.metrics.get, graders)] == [(1, 1, 1)] * 2
    assert folder.cli("run").code == 0


def test_fields_needs_an_expected_object(folder):
    expect(folder, *(("invalid_expected", {"check": "fields"}, "{}", {"expected": value}) for value in ("text", [1])))


def judge_by_quoting(request):
    packet = json.loads(request.user)
    claim = packet["claim"]
    verdict = "no_claim" if "Hello" in claim else "supported" if claim in packet["evidence"] else "unsupported"
    return json.dumps({"reason": "Because.", "quote": claim, "verdict": "supported" if "Lie" in claim else verdict})


def test_grounded_is_the_share_of_claims_that_the_evidence_supports(folder, server):
    server.reply = judge_by_quoting
    evidence = [{"id": "1", "text": "Refunds take five days."}, {"id": "2", "text": "运费免费。"}]
    answers = {
        "mixed": {"answer": "Hello! Refunds take five days [1]. 运费免费。Gifts are final.", "evidence": evidence},
        "no claim": {"answer": "Hello!", "evidence": evidence},
        "nothing found": {"answer": "Gifts are final.", "evidence": []},
        "empty": {"answer": "", "evidence": evidence},
        "unquoted": {"answer": "Lie about it.", "evidence": evidence},
        "unrecorded": "Gifts are final.",
        "too long": {"answer": "A fact.", "evidence": [{"id": "1", "text": "x" * (limits.ALL_EVIDENCE_CHARS + 1)}]},
    }
    found = grade(folder, GROUNDED, answers, judge=server.model())
    assert [item["problem"] or item["score"] for item in found.values()] == [
        *(pytest.approx(2 / 3), None, 0, 0),
        *("quote_not_in_evidence", "missing_evidence", "evidence_too_long"),
    ]
    assert "Gifts are final." in found["mixed"]["reason"]
    assert {"claim": "运费免费。", "evidence": "Refunds take five days.\n\n运费免费。"} in packets(server)
