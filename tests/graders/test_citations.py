import json
import random

import pytest
from grading import expect, grade, judgments, packets, run

from markscheme.core import limits
from markscheme.graders.claims import cited_claims, find_markers

EVIDENCE = [
    {"id": "1", "doc": "policy", "text": "Refunds take five\ndays."},
    {"id": "2", "doc": "faq", "text": "退款需要五个\n工作日。"},
    {"id": "3", "text": "Shipping is free."},
    {"id": "b.7", "doc": "退款政策", "text": "Gifts are final."},
]
INTEGRITY, SUPPORT = {"citations": "integrity"}, {"citations": "support"}


def citing(answer, evidence=EVIDENCE):
    return {"answer": answer, "evidence": evidence}


def cited(answer, known=("1", "2", "3", "b.7")):
    return [citation.id for marker in find_markers(answer, known) for citation in marker.citations]


def claims(answer):
    found = cited_claims(answer, find_markers(answer, ["1", "2", "3", "b.7"]))
    return [(claim.text, *(citation.id for citation in claim.citations)) for claim in found]


@pytest.mark.parametrize(
    ("answer", "ids"),
    [
        ("A [1]. B [1, b.7][2].", "1 1 b.7 2"),
        ("甲【来源：1，b.7】。乙【2、3】。丙[来源1]。", "1 b.7 2 3 1"),
        ("A [Source: 1; Source: 9], B [source 2].", "1 9 2"),
        ("A[^1] and B [1-3].", "1 1 2 3"),
        ("A [9](https://example.com/a) and [the guide](https://example.com/b).", "9"),
        ("A [0] [doc9] [ghost] 【来源：手册】", "0 doc9 ghost 手册"),
        ("Dear [Name], [INFO] he sed [sic] it. - [x] done - [ ] not. [see above]", ""),
        ("【注意】见【步骤1】和[图2]。", ""),
        ("Use `a[1]`, items[0] or\n```\nb[2]\n```", ""),
    ],
)
def test_markers_are_found_and_other_brackets_are_left(answer, ids):
    assert cited(answer) == ids.split()


def test_an_unknown_id_that_looks_like_the_evidences_is_a_citation():
    assert cited("见【文档9】和[Returns]", ["文档1"]) == ["文档9"]
    assert cited("见【步骤9】和[Returns]", ["Refunds"]) == ["Returns"]
    assert cited("A [2024-01] [source 1, a b]", ["source 1", "a b"]) == ["source 1", "a b"]
    assert cited("A [2024-01]", ["2023-12"]) == ["2024-01"]


def test_integrity_holds_each_citation_against_this_attempts_evidence(folder):
    own = INTEGRITY | {"pattern": r"\(see (?:(?P<doc>\w+)/)?(?P<id>[^)]+)\)"}
    found = expect(
        folder,
        ("fail", INTEGRITY, citing("A [1, 9].")),
        ("fail", INTEGRITY, citing("A [faq#1].")),
        ("fail", INTEGRITY, "A [1], with no evidence at all."),
        ("fail", INTEGRITY, citing("甲【来源：《别的文档》b.7】")),
        ("fail", own, citing("A (see faq/1).")),
        ("fail", INTEGRITY | {"required": True}, citing("Nothing is cited.")),
        ("pass", INTEGRITY, citing("Nothing is cited.")),
        ("pass", INTEGRITY | {"required": True}, citing("A [policy#1]. B [faq:2].")),
        ("pass", INTEGRITY, citing("甲【来源：《退款政策》b.7】")),
        ("pass", INTEGRITY, citing("A [7].", [{"id": 7, "text": "A numeric id."}])),
        ("pass", own | {"required": True}, citing("A (see policy/1), B (see 2, 3), and [9] is no marker.")),
    )
    assert [item["reason"] for item in found[:2]] == ["`9` is not in the evidence.", "`1` is not from faq."]
    assert [n for n, item in enumerate(found) if item.get("red_line")] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Hello. It takes 2.5 days [1]. It is free [2][3]!", [("It takes 2.5 days.", "1"), ("It is free!", "2", "3")]),
        ("It is slow. [1] It is free.[b.7] Bye.", [("It is slow.", "1"), ("It is free.", "b.7")]),
        ("It is slow [1], [2]. It is free ([3]).", [("It is slow.", "1", "2"), ("It is free.", "3")]),
        (
            "Dr. Wu of Acme Inc. said so, e.g. in the U.S. [1].",
            [("Dr. Wu of Acme Inc. said so, e.g. in the U.S..", "1")],
        ),
        ("No. It is free [3].", [("It is free.", "3")]),
        ("你好。退款要五天【来源：1，2】。运费免了！【3】还有吗？", [("退款要五天。", "1", "2"), ("运费免了！", "3")]),
        ("他说：“可以退。”[1]然后走了。", [("他说：“可以退。”", "1")]),
        ("Terms:\n1. Slow [1]\n- Free [3]\n2、很快[2]", [("Slow", "1"), ("Free", "3"), ("很快", "2")]),
        ("Hello.\n[1] says that it is slow.", [("says that it is slow.", "1")]),
        ("It is slow.\n[1]", [("It is slow.", "1")]),
        ("It is slow.\n\nSources: [1], [2]", [("It is slow.", "1", "2")]),
        ("退款很慢。来源：[2]", [("退款很慢。", "2")]),
        ("It is slow [1].\n\n**Sources:**\n\n- [1] Refund policy\n- [2] FAQ", [("It is slow.", "1")]),
        ("很慢[2]。\n## 参考资料\n[2] 常见问题\n运费免了[3]。", [("很慢。", "2"), ("运费免了。", "3")]),
        ("It is slow[^1].\n\n[^1]: Refund policy", [("It is slow.", "1")]),
        ("[1]", []),
    ],
)
def test_an_answer_is_split_into_the_sentences_that_cite(answer, expected):
    assert claims(answer) == expected


def test_every_cited_sentence_comes_back_with_its_own_ids():
    rng = random.Random(3)
    bodies = [
        ("It costs 2.50 at Dr. Wu's", ".!?", " "),
        ("See a.txt, e.g. now", ".!?", " "),
        ("退款要3.5天，很快", "。！？", ""),
    ]
    for _ in range(1000):
        answer, expected = "", []
        for _ in range(rng.randint(1, 5)):
            body, stops, gap = rng.choice(bodies)
            ids, stop = rng.sample(["1", "2", "b.7", "9"], rng.randrange(3)), rng.choice(stops)
            forms = [f" [{', '.join(ids)}]", "".join(f"[{id}]" for id in ids), f"【来源：{'，'.join(ids)}】"]
            marker = rng.choice(forms) if ids else ""
            answer += body + rng.choice([marker + stop, stop + marker]) + rng.choice([gap, "\n", "\r\n\r\n"])
            expected += [(body + stop, *ids)] if ids else []
        assert claims(answer) == expected, answer


def test_any_text_splits_into_claims_that_have_words_and_no_mask():
    rng = random.Random(4)
    pieces = [*"[]【】.。\n `(),:#-^《》1a甲", "[1]", "[9]", "来源：", "Sources:", "```", "[1-3]"]
    found = [claim for _ in range(3000) for claim in claims("".join(rng.choices(pieces, k=rng.randrange(20))))]
    assert len(found) > 500
    assert [claim for claim in found if "\0" in claim[0] or not claim[0] or not claim[1:]] == []


def reply(word, quote=""):
    return json.dumps({"reason": "Because.", "quote": quote, "verdict": word})


def test_the_support_judge_sees_only_a_claim_and_the_text_that_it_cites(folder, server):
    def judge(request):
        packet = json.loads(request.user)
        return reply("unsupported") if "month" in packet["claim"] else reply("supported", packet["evidence"][:6])

    server.reply = judge
    answer = citing("Hello. It takes a month [1]. 退款要五天【来源：2，3】。Gifts are final [b.7]. Cats fly [9].")
    found = grade(folder, SUPPORT, {"a": answer}, judge=server.model())["a"]

    assert sorted(packets(server), key=str) == [
        {"claim": "Gifts are final.", "evidence": "Gifts are final."},
        {"claim": "It takes a month.", "evidence": "Refunds take five\ndays."},
        {"claim": "退款要五天。", "evidence": "退款需要五个\n工作日。\n\nShipping is free."},
    ]
    assert (found["score"], found["outcome"]) == (0.5, None)
    assert found["reason"] == "2 of 4 claims supported. Not supported: “It takes a month.”"


def test_a_citation_that_names_a_document_is_judged_on_that_document(folder, server):
    server.reply = lambda request: reply("unsupported")
    evidence = [{"id": "p1", "doc": "old", "text": "Ten days."}, {"id": "p1", "doc": "new", "text": "Five days."}]
    found = grade(
        folder, SUPPORT | {"pass_at": 1}, {"a": citing("It takes ten [new#p1].", evidence)}, judge=server.model()
    )
    assert [packet["evidence"] for packet in packets(server)] == ["Five days."]
    assert found["a"]["outcome"] == "fail"


def test_supported_needs_a_literal_quote(folder, server):
    quotes = ["take five days", "五个工作日", "take 5 days", "", ".", "Shipping is free."]
    server.reply = lambda request: reply("supported", quotes[int(json.loads(request.user)["claim"][-1])])
    answers = {f"c{n}": citing(f"Claim {n} [1, 2]") for n in range(len(quotes))}
    found = grade(folder, SUPPORT, answers, judge=server.model())
    assert [item["problem"] or item["score"] for item in found.values()] == [1, 1, *["quote_not_in_evidence"] * 4]


def test_one_unknown_claim_leaves_the_share_unscored_and_no_claims_leave_it_unmeasured(folder, server):
    server.reply = lambda request: reply("unknown") if "Hmm" in request.user else reply("supported", "free")
    answers = {"a": citing("Free [3]. Hmm [3]."), "b": citing("Nothing cited."), "c": citing("Free [3].")}
    result = run(folder, answers, graders={"g": SUPPORT}, judge=server.model())

    found = judgments(folder).values()
    assert [(item["problem"], item["score"]) for item in found] == [("judge_unsure", None), (None, None), (None, 1)]
    assert (result.metrics["g"].scored, result.metrics["g"].total) == (1, 2)


def test_evidence_over_the_limit_is_pending_and_changes_no_other_judgment(folder, server):
    server.reply = lambda request: reply("satisfied") if "criterion" in request.user else reply("supported", "xx")
    sizes = {"over": limits.EVIDENCE_CHARS + 1, "at": limits.EVIDENCE_CHARS}
    answers = {id: citing("A claim [1].", [{"id": "1", "text": "x" * size}]) for id, size in sizes.items()}
    run(folder, answers, graders={"g": SUPPORT, "real": INTEGRITY, "R1": {"must": "A rule."}}, judge=server.model())

    lines = folder.lines("logged")
    over = lines["over"]["judgments"]
    assert (lines["over"]["verdict"], over["g"]["problem"]) == ("pending", "evidence_too_long")
    assert "30,001 characters of evidence; the limit is 30,000" in over["g"]["reason"]
    assert (over["real"]["verdict"], over["R1"]["verdict"]) == ("pass", "satisfied")
    assert lines["at"]["judgments"]["g"]["score"] == 1
    assert [len(packet["evidence"]) for packet in packets(server) if "claim" in packet] == [30_000]
