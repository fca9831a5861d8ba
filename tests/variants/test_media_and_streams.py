"""Images and PDFs in a case, and services that stream their answer."""

import base64
import json
import random
import sqlite3
from contextlib import closing

import pytest
from dialects import EQUALS
from model_server import Http, score

import markscheme as ms
from markscheme.variants.http import streamed_reply

PICTURE = random.Random(0).randbytes(300_000)
ENCODED = base64.b64encode(PICTURE).decode()
QUESTION = ["What is it?", {"type": "image_url", "image_url": "cat.png"}, {"type": "file", "file": "terms.pdf"}]


@pytest.fixture
def pictured(folder, server):
    (folder.path / "cat.png").write_bytes(PICTURE)
    (folder.path / "terms.pdf").write_bytes(b"%PDF")
    server.reply = lambda request: score(5) if request.model == "judge" else "A cat."
    variants = {
        "plain": server.model("plain", "anthropic"),
        "prompted": server.model("prompted", prompt="Q: {{ input }}"),
    }
    variants["agent"] = server.model("agent", tools={"zoom": {"returns": "Closer."}})
    cases = [{"id": f"c{n}", "input": QUESTION, "note": n} for n in range(10)]
    graders = {"good": {"rubric": "It is right."}, "dog": {"check": "contains", "value": "dog"}}
    folder.eval(cases, variants=variants, judge=server.model("judge"), graders=graders)
    return folder


def test_files_are_sent_in_each_providers_form_and_to_a_rubrics_judge(pictured, server):
    result = ms.run()
    assert [part["type"] for part in server.to("plain")[0].user] == ["text", "image", "document"]
    assert server.to("plain")[0].user[1]["source"] == {"type": "base64", "media_type": "image/png", "data": ENCODED}
    for model in ("prompted", "judge"):
        text, image, pdf = server.to(model)[0].user
        assert ("What is it?\n\n[image 1]\n\n[file 2]" in text["text"], len(text["text"]) < 3000) == (True, True)
        assert (image["image_url"]["url"], pdf["file"]["filename"]) == (f"data:image/png;base64,{ENCODED}", "terms.pdf")
    assert result.excerpts[0].input == "What is it?\n\n[image 1]\n\n[file 2]"


def test_an_image_is_stored_once_and_comes_back_whole(pictured):
    ms.run()
    line = pictured.lines("agent")["c3"]
    assert (
        line["input"][1]
        == line["trace"][0]["content"][1]
        == {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}
    )
    with closing(sqlite3.connect(pictured.path / ".markscheme/store.db")) as db:
        assert "".join(db.iterdump()).count(ENCODED[:100]) == 1


def test_an_edited_image_is_an_edited_case_and_a_missing_one_is_refused(pictured):
    ms.baseline(ms.run(variants="plain").runs[0].id)
    (pictured.path / "cat.png").write_bytes(b"another")
    assert len(ms.run(variants="plain").comparisons[0].edited) == 10
    (pictured.path / "cat.png").unlink()
    ran = pictured.cli("run")
    assert (ran.code, "cases.jsonl:1" in ran.err, "cat.png" in ran.err) == (2, True, True)


def frames(*events, end="\n"):
    blocks = (event if isinstance(event, str) else f"data: {json.dumps(event)}" for event in events)
    return "".join(f"{block}\n\n" for block in blocks).replace("\n", end)


def chunk(text, **choice):
    return {"choices": [{"delta": {"content": text}, **choice}]}


def streamed(folder, server, text, **http):
    pieces = (text.encode()[at : at + 5] for at in range(0, len(text.encode()), 5))
    server.reply = lambda request: Http(200, pieces, {"Content-Type": "text/event-stream"})
    folder.eval(1, variants={"v": {"http": {"url": server.url, **http}}}, graders=EQUALS)
    ms.run()
    return folder.lines("v")["c0"]


@pytest.mark.parametrize(
    ("text", "http"),
    [
        (frames(chunk(None), chunk("退款 ref"), ": keep alive", chunk("und 42"), {"choices": []}, "data: [DONE]"), {}),
        (frames("data: 退款", "data:  ref", "data:und ", "data: 42", "event: done\ndata: bye", end="\r\n"), {}),
        (frames('data: "退款 ref"', 'data: "und 42"'), {}),
        (
            frames(
                {"type": "message_start", "message": {"content": []}},
                {"delta": {"type": "thinking_delta", "thinking": "no"}},
                {"delta": {"text": "退款 ref"}},
                {"delta": {"text": "und 42"}},
            ),
            {},
        ),
        (
            frames(
                {"type": "response.output_text.delta", "delta": "退款 refund 42"},
                {"type": "response.output_text.done", "text": "退款 refund 42"},
            ),
            {},
        ),
        (frames({"t": {"x": "退款 ref"}}, {"ping": 1}, {"t": {"x": "und 42"}}), {"answer": "body.t.x"}),
        (frames({"all": "退款"}, {"all": "退款 refund 42"}), {"answer": "events[-1].all"}),
    ],
    ids=["OpenAI", "plain", "quoted", "Anthropic", "Responses", "its own", "cumulative"],
)
def test_the_pieces_of_a_stream_are_joined(folder, server, text, http):
    assert streamed(folder, server, text, **http)["answer"] == "退款 refund 42"


def test_a_stream_may_give_evidence_and_say_that_it_was_cut_off(folder, server):
    evidence = [{"id": "1", "text": "Rules."}]
    line = streamed(
        folder, server, frames({"docs": evidence}, chunk("a", finish_reason="length")), evidence="body.docs"
    )
    assert (line["evidence"], line["completeness"]) == (evidence, "partial")


@pytest.mark.parametrize(
    ("text", "said"),
    [(frames(chunk("q0"), {"error": "Overloaded"}), "Overloaded"), (frames({"piece": "q0"}), "answer: body.delta")],
)
def test_an_error_or_an_unknown_form_in_a_stream_fails_the_attempt(folder, server, text, said):
    line = streamed(folder, server, text)
    assert (line["verdict"], said in line["error"]) == ("fail", True)


def test_any_text_cut_anywhere_comes_back_whole():
    generator = random.Random(1)
    for _ in range(300):
        pieces = ["".join(generator.choices("a 1\n:中\u2028{", k=generator.randint(1, 4))) for _ in range(5)]
        plain = ("\n".join(f"data: {line}" for line in piece.split("\n")) for piece in pieces)
        for text in (frames(*plain, end=generator.choice(["\n", "\r\n", "\r"])), frames(*map(chunk, pieces))):
            assert streamed_reply({"answer": "body"}, 200, text)["answer"] == "".join(pieces)
