import pytest
from dialects import EQUALS, SOON, in_turn
from model_server import Http

import markscheme


def call_service(folder, server, reply, cases=1, **settings):
    server.reply = reply if callable(reply) else in_turn(reply)
    folder.eval(cases, variants={"v": {"http": {"url": server.url, **settings}}}, graders=EQUALS)
    return markscheme.run(concurrency=1)


def test_the_body_is_filled_with_values_that_keep_their_type_and_their_quotes(folder, server):
    case = {"id": "c0", "input": 'a "b"\n{{ 7*7 }}', "history": [{"role": "user"}], "expected": "ok"}
    body = {"q": "Ask: {{ input }}", "chat": "{{ history }}", "top": [3, None]}
    call_service(folder, server, Http(body={"data": {"reply": "ok"}}), [case], body=body, answer="body.data.reply")
    assert server.received[0].body == {"q": 'Ask: a "b"\n{{ 7*7 }}', "chat": [{"role": "user"}], "top": [3, None]}
    assert folder.lines("v")["c0"]["verdict"] == "pass"


def test_a_value_in_the_address_cannot_change_its_path_or_query(folder, server):
    cases = [{"id": "c0", "input": "../a b&x=猫#", "expected": "ok"}]
    call_service(folder, server, Http(body=b"ok"), cases, url=server.url + "/{{ input }}?n=1", method="GET")
    (request,) = server.received
    assert (request.path, request.raw) == ("/v1/..%2Fa%20b%26x%3D%E7%8C%AB%23?n=1", b"")
    assert folder.lines("v")["c0"]["verdict"] == "pass"


def test_a_service_may_speak_in_answer_records_with_fields_of_its_own(folder, server):
    record = {"answer": "q0", "completeness": "partial", "id": {"n": 1}, "latency": 3, "evidence": "none"}
    sources = [{"id": "e1", "text": "t", "score": 0.9}]
    call_service(folder, server, Http(body=record | {"sources": sources}), evidence="body.sources")
    line = folder.lines("v")["c0"]
    assert server.received[0].body == {"input": "q0"}
    assert (line["answer"], line["completeness"], line["evidence"]) == ("q0", "partial", [{"id": "e1", "text": "t"}])


def test_a_reply_is_read_in_the_encoding_that_it_names(folder, server):
    call_service(folder, server, Http(200, "猫".encode("gbk"), {"Content-Type": "text/plain; charset=gbk"}))
    assert folder.lines("v")["c0"]["answer"] == "猫"


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Http(422, {"detail": "too long"}), "HTTP 422"),
        (Http(body={"other": 1}), "there is no key 'reply'"),
        (Http(200, b"{}", {"Content-Type": "text/plain; charset=klingon"}), "klingon"),
    ],
)
def test_a_reply_that_is_no_answer_fails_the_attempt(folder, server, reply, said):
    call_service(folder, server, reply, answer="body.reply")
    line = folder.lines("v")["c0"]
    assert (line["verdict"], said in line["error"], len(server.received)) == ("fail", True, 1)


def test_an_outage_is_retried_and_never_counts_against_the_service(folder, server):
    replies = in_turn(Http(429, b"", SOON), Http(body=None), Http(body=b"q0"), Http(503, b"", SOON))
    result = call_service(folder, server, replies, 2, retries=2)
    assert (result.runs[0].cases, len(server.received)) == ({"pass": 1, "fail": 0, "pending": 1}, 6)


@pytest.mark.parametrize("status", [301, 401, 404, 405])
def test_a_wrong_address_or_key_stops_the_run(folder, server, status):
    result = call_service(folder, server, Http(status, b"", {"Location": server.url + "/elsewhere"}), 9)
    assert (f"HTTP {status}" in result.stopped, len(server.received)) == (True, 1)


def test_a_new_run_asks_the_service_again_and_keeps_no_cookie(folder, server):
    url = server.url.replace("127.0.0.1", "localhost")
    call_service(folder, server, Http(200, b"q0", {"Set-Cookie": "chat=1"}), 2, url=url)
    markscheme.run()
    assert ["cookie" in request.headers for request in server.received] == [False] * 4


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"headers": {"A": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE"),
        ({"headers": {"A": "b\r\nC: d"}}, "line break"),
        ({"headers": {"Authorization: Bearer": "b"}}, "one word"),
        ({"headers": {"Content-Length": "12"}}, "leave it out"),
        ({"body": {"q": "{{ inptu }}"}}, "inptu"),
        ({"body": {"q": "{{ namespace() }}"}}, "cannot be filled in"),
        ({"url": "http://127.0.0.1:port/chat"}, "port"),
    ],
)
def test_a_request_that_cannot_be_made_is_refused_before_any_call(folder, server, settings, said):
    with pytest.raises(markscheme.MarkschemeError, match=said):
        call_service(folder, server, "ok", **settings)
    assert server.received == []
