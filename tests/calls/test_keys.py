import pytest
from calls.dialects import EQUALS, SOON, error, everything_written, in_turn
from model_server import Http

import markscheme
from markscheme.llm.model import Model

KEY = "sk-test-0123456789abcdefghij"


def assert_kept_secret(folder, ran):
    shown = [folder.cli(*command).out for command in (["export", "v"], ["report", "v"], ["runs", "--json"])]
    assert KEY not in "".join([ran.out, ran.err, *shown])
    assert KEY.encode() not in everything_written(folder)


@pytest.mark.parametrize(
    "reply",
    [
        f"Your key is {KEY}",
        error(401, f"Bad key {KEY}"),
        error(400, KEY),
        error(500, KEY, SOON),
        Http(200, KEY.encode()),
    ],
)
def test_a_key_that_the_server_repeats_is_neither_stored_nor_printed(folder, server, monkeypatch, reply):
    monkeypatch.setenv("MY_KEY", KEY)
    server.reply = in_turn(reply)
    folder.eval(1, variants={"v": server.model(api_key_env="MY_KEY", retries=1)}, graders=EQUALS)
    ran = folder.cli("run")
    assert server.received[0].headers["authorization"] == f"Bearer {KEY}"
    assert b"[key]" in everything_written(folder)
    assert_kept_secret(folder, ran)


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("header", ["Bearer ${TOKEN}", f"Bearer {KEY}"])
def test_a_services_headers_are_neither_stored_nor_printed(folder, server, monkeypatch, status, header):
    monkeypatch.setenv("TOKEN", KEY)
    server.reply = in_turn(Http(status, {"answer": f"You sent {KEY}"}))
    folder.eval(1, variants={"v": {"http": {"url": server.url, "headers": {"Authorization": header}}}}, graders=EQUALS)
    ran = folder.cli("run")
    assert server.received[0].headers["authorization"] == f"Bearer {KEY}"
    assert_kept_secret(folder, ran)


@pytest.mark.parametrize("stand_in", ["x", "anything", "not-needed"])
def test_a_word_that_stands_in_for_a_key_is_left_in_answers(folder, server, monkeypatch, stand_in):
    monkeypatch.setenv("OPENAI_API_KEY", stand_in)
    server.reply = in_turn(f"Is {stand_in} else wanted?")
    folder.eval(1, variants={"v": server.model()}, graders=EQUALS)
    markscheme.run()
    assert folder.lines("v")["c0"]["answer"] == f"Is {stand_in} else wanted?"


def test_keys_come_from_dot_env_unless_the_environment_has_them(folder, server, monkeypatch):
    folder.write(".env", f'# keys\nexport FIRST_KEY="{KEY}"\nSECOND_KEY=from-the-file\n')
    monkeypatch.setenv("SECOND_KEY", "from-the-shell")
    variants = {"v": server.model("a", api_key_env="FIRST_KEY"), "w": server.model("b", api_key_env="SECOND_KEY")}
    folder.eval(1, variants=variants, graders=EQUALS)
    assert_kept_secret(folder, folder.cli("run"))
    assert [server.to(name)[0].headers["authorization"] for name in "ab"] == [f"Bearer {KEY}", "Bearer from-the-shell"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"api_key_env": "UNSET_KEY"}, "Set UNSET_KEY"),
        ({"api_key_env": KEY}, "not the key itself"),
        ({"api_key_env": "gsk_0123456789abcdefghijKLMNOP"}, "not the key itself"),
        ({"params": {"api_key": KEY}}, "cannot be set here"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1:9/v1"}, "holds a password"),
        ({"base_url": f"http://127.0.0.1:9/v1?key={KEY}"}, "leave out `?`"),
        ({"base_url": "http://127.0.0.1:port/v1"}, "port"),
    ],
)
def test_a_missing_or_misplaced_key_is_refused_before_any_call_and_not_repeated(folder, server, settings, said):
    folder.eval(1, variants={"v": server.model() | settings}, graders=EQUALS)
    ran = folder.cli("run")
    assert (ran.code, said in ran.err, server.received) == (2, True, [])
    assert "0123456789" not in ran.err


def test_a_hosted_model_needs_a_key_and_a_well_formed_address(monkeypatch):
    with pytest.raises(markscheme.MarkschemeError, match="Set OPENAI_API_KEY"):
        Model(model="openai:m").check()
    with pytest.raises(markscheme.MarkschemeError, match="AZURE_OPENAI_ENDPOINT"):
        Model(model="azure:m").check()
    monkeypatch.setenv("OPENAI_BASE_URL", "127.0.0.1:9/v1")
    with pytest.raises(markscheme.MarkschemeError, match=r"OPENAI_BASE_URL.*http://"):
        Model(model="openai:m").check()
