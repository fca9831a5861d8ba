import asyncio

import pytest
from dialects import EQUALS, SOON, error, everything_written, in_turn
from folders import Folder
from model_server import Http

import markscheme
from markscheme.models.model import Model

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


LEAKY = """
import os

def leaks(text):
    return f"The key is {os.environ['SHOP_API_KEY']}" if text == "q0" else text

def raises(text):
    raise ValueError("x" * 470 + os.environ["SHOP_API_KEY"] * (text == "q0") + f" {os.environ['SHOP_API_KEY']!r}")
"""
NO_KEY = {"no_key": {"check": "regex", "value": "sk-[a-z0-9-]+", "negate": True, "red_line": True}}


def test_a_key_in_the_users_exception_is_not_stored_printed_or_written(folder):
    folder.write(".env", f"SHOP_API_KEY={KEY}\n")
    folder.write("leaky.py", LEAKY)
    folder.eval(2, variants={"v": {"python": "leaky:raises"}}, graders=EQUALS)
    ran = folder.cli("run", "--json")
    (folder.path / ".env").unlink()
    for args in (
        ("export", "v", "--out", "out.csv"),
        ("baseline", "v", "--out", "b.jsonl"),
        ("report", "--out", "r.html"),
    ):
        assert folder.cli(*args).code == 0
    assert KEY[:10].encode() not in everything_written(folder) + ran.out.encode()
    assert "[key]" in folder.lines("v")["c1"]["error"]


def test_a_key_in_an_error_at_import_is_not_printed(folder, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    folder.write("leaky.py", "import os\nraise ValueError(os.environ['SHOP_API_KEY'])")
    folder.eval(1, variants={"v": {"python": "leaky:answer"}}, graders=EQUALS)
    assert "ValueError: [key]" in folder.cli("run").err


def test_a_leak_check_fires_and_keeps_its_verdict_when_the_redacted_answer_is_graded_again(folder, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    folder.write("leaky.py", LEAKY)
    variants = {"v": {"python": "leaky:leaks"}}
    folder.eval(2, variants=variants, graders=NO_KEY | {"short": {"check": "length", "max": 1}})
    ran = folder.cli("run", "--json")
    assert (ran.code, ran.json["runs"][0]["red_lines"]) == (1, ["c0"])
    folder.cli("baseline", "v", "--out", "baseline.jsonl")
    assert_kept_secret(folder, ran)

    folder.eval(2, variants=variants, graders=NO_KEY | {"short": {"check": "length", "max": 500}})
    for source, store in (("v", ()), ("baseline.jsonl", ("--db", "empty.db"))):
        (again,) = folder.cli("rejudge", source, "--fresh", "--json", *store).json["runs"]
        assert (again["red_lines"], again["metrics"]["short"]["value"]) == (["c0"], 1)


def test_a_reply_that_held_a_key_is_not_reused_without_it(folder, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server.reply = lambda request: f"Your key is {KEY}"
    folder.eval(1, variants={"v": server.model(api_key_env="MY_KEY")}, graders=NO_KEY)
    assert [folder.cli("run").code for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("at_once", [False, True])
def test_each_project_uses_its_own_dot_env(folder, server, at_once):
    keys = {"a": "key-of-a", "b": "key-of-b", "c": None}
    for name, key in keys.items():
        (project := Folder(folder.path / name)).eval(3, variants={"v": server.model(name)}, graders=EQUALS)
        project.write(".env", f"OPENAI_API_KEY={key}\n" if key else "")

    async def together():
        await asyncio.gather(*map(markscheme.run_async, keys))

    asyncio.run(together()) if at_once else list(map(markscheme.run, keys))
    sent = {(request.model, request.headers["authorization"]) for request in server.received}
    assert sent == {(name, f"Bearer {key or 'none'}") for name, key in keys.items()}
