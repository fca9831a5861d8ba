import json

import pytest

import markscheme

DIMENSIONS = {"user": ["new", "angry"], "intent": ["refund", "delivery", "invoice"], "language": ["English", "中文"]}


def writer(request):
    packet = json.loads(request.user)
    if "wanted" not in packet:
        return json.dumps({"dimensions": [{"name": name, "values": values} for name, values in DIMENSIONS.items()]})
    cases = []
    for wanted in packet["wanted"]:
        case = {"number": wanted["number"], "input": " ".join(wanted["dimensions"].values())}
        if "passage" in wanted:
            case |= {"answer": "Five days.", "quote": "take  FIVE days"}
        cases.append(case)
    return f"```json\n{json.dumps({'cases': cases})}\n```"


@pytest.fixture
def shop(folder, server):
    server.reply = lambda request: "Hello." if request.model == "shop" else writer(request)
    variants = {"v": server.model("shop", system="You help a shop's customers in {{ region }}.")}
    cases = [{"id": "c0", "input": "Where is it?", "region": "EU"}]
    folder.eval(cases, variants=variants, judge=server.model(), graders={"refusal": {"check": "refusal"}})


def test_drafts_cover_the_dimensions_and_count_only_once_accepted(folder, server, shop):
    drafts = folder.cli("generate", "--n", 6, "--json").json["drafts"]
    assert "You help a shop" in server.received[0].user
    assert {word for draft in drafts for word in draft["input"].split()} == set().union(*DIMENSIONS.values())
    assert [(draft["tags"], draft["drafted"]["written_by_model"]) for draft in drafts] == [
        (["generated"], "openai:m")
    ] * 6
    assert markscheme.run().runs[0].cases["pass"] == 1
    ids = [draft["id"] for draft in drafts]
    assert "no draft `nope`" in folder.cli("generate", "--accept", ids[0], "nope").err
    assert folder.cli("generate", "--drop", *ids[:2]).code == 0
    assert folder.cli("generate", "--accept", "all", "--json").json["accepted"] == ids[2:]
    assert (markscheme.run(tags="generated").runs[-1].cases["pass"], (folder.path / "drafts.jsonl").read_text()) == (
        4,
        "",
    )


def test_near_copies_of_cases_of_waiting_drafts_and_of_each_other_are_dropped(server, shop):
    inputs = ["where is it", "Can I pay with a gift card today?", "Can I pay with a gift card today, please?"]
    cases = [{"number": number, "input": text} for number, text in enumerate(inputs, 1)]
    server.reply = lambda request: json.dumps({"cases": cases}) if "wanted" in request.user else writer(request)
    assert [draft["input"] for draft in markscheme.generate(3).drafts] == inputs[1:2]
    with pytest.raises(markscheme.MarkschemeError, match="nearly the same"):
        markscheme.generate(3)


def test_a_case_from_documents_needs_a_quotation_that_is_in_its_passage(folder, shop):
    folder.write("policy.md", "# Refunds\n\nRefunds take five\ndays.")
    folder.jsonl("faq.jsonl", [{"id": "faq-7", "text": "Shipping is free."}])
    made = folder.cli("generate", "--n", 2, "--from", "policy.md", "faq.jsonl", "--json").json
    assert {(draft["expected"], draft["drafted"]["quote"], draft["relevant"][0]["id"]) for draft in made["drafts"]} == {
        ("Five days.", "take five\ndays", "policy-1")
    }
    assert "quotation that is not in the passage" in "".join(made["dropped"])
    markscheme.accept_drafts("all")
    variants = {
        "v": folder.recorded("v", {d["id"]: {"answer": "a", "evidence": d["relevant"]} for d in made["drafts"]})
    }
    cases = [{key: draft[key] for key in ("id", "input", "relevant")} for draft in made["drafts"]]
    folder.eval(cases, variants=variants, graders={"recall": {"check": "retrieval", "value_from": "relevant"}})
    assert markscheme.run().runs[0].metrics["recall"].value == 1


def test_like_shows_the_model_the_failed_case_and_why_it_failed(server, shop):
    markscheme.run()
    markscheme.review("v", "c0", label="fail", reviewer="a", reason="It asks for no order number.")
    (draft,) = markscheme.generate(1, like="c0").drafts
    (wanted,) = json.loads(server.received[-1].user)["wanted"]
    assert (wanted["failed"], wanted["reasons"]) == ("Where is it?", ["It asks for no order number."])
    assert (draft["drafted"]["like"], draft["region"]) == ("c0", "EU")


def test_a_reply_that_cannot_be_read_twice_is_reported_and_nothing_is_written(folder, server, shop):
    server.reply = lambda request: '{"cases": [{"number": 1, "inp' if "wanted" in request.user else writer(request)
    ran = folder.cli("generate", "--n", 2)
    assert (ran.code, "twice" in ran.err, len(server.received)) == (2, True, 3)
    assert not (folder.path / "drafts.jsonl").exists()
