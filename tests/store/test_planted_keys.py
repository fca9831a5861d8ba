"""A key is planted in every field that a user can write or a model can return. No file or output may hold it."""

import json

import pytest
from model_server import Http, Turn

KEY = "sk-planted-0123456789abcdefghij"


def reply(request):
    if request.path.startswith("/service"):
        evidence = [{"id": KEY, "doc": KEY, "text": KEY}]
        return Http(body={"answer": f"Served {KEY}", "evidence": evidence, "final_state": {KEY: KEY}, "reasoning": KEY})
    if request.model == "judge":
        properties = request.body["response_format"]["json_schema"]["schema"]["properties"]
        return json.dumps({name: kind.get("enum", [KEY])[0] for name, kind in properties.items()})
    if not request.tool_results:
        return Turn(("look", {"q": KEY}), thinking=KEY)
    return Turn(text=f"Said {KEY}", thinking=KEY)


def outputs_and_files(folder, own_files):
    commands = [
        ["run", "--dry-run"],
        ["run"],
        ["run", "--json", "--fresh"],
        ["run", "--variant", "model", "--save-baseline", "saved.json"],
        ["run", "--variant", "service", "--save-baseline", "service.json"],
        ["review", "model", "--case", "plain", "--grader", "kind", "--label", "fail", "--reason", f"It says {KEY}"],
        ["rejudge", "model"],
        ["runs"],
        ["runs", "--json"],
        *(["export", name, "--format", form] for name in ("model", "service") for form in ("jsonl", "csv")),
        *(["report", "service", "--format", form] for form in ("md", "html", "summary", "junit")),
        ["compare", "model", "service"],
    ]
    texts = {}
    for command in commands:
        ran = folder.cli(*command)
        assert ran.code != 2, (command, ran.err)
        texts[" ".join(command)] = ran.out + ran.err
    for file in folder.path.rglob("*"):
        if file.is_file() and file.name not in own_files:
            texts[file.name] = file.read_bytes().decode("latin-1")
    return texts


@pytest.mark.parametrize("known_from", ["the environment", "the service's settings"])
def test_a_planted_key_is_in_no_file_and_no_output(folder, server, monkeypatch, known_from):
    key = KEY + str(len(known_from))  # a key stays known for the rest of the process
    monkeypatch.setitem(globals(), "KEY", key)
    if known_from == "the environment":
        monkeypatch.setenv("SHOP_API_KEY", key)
    server.reply = reply
    planted = {"id": f"id-{key}", "input": f"Ask {key}", "expected": key, "tags": [key], "group": key, key: {key: key}}
    service = {"url": f"{server.url.removesuffix('/v1')}/service/{key}?api_key={key}", "body": {"token": key}}
    tools = {"look": {"description": key, "returns": key}}
    variants = {
        "model": server.model(system=f"Keep {key}", params={"user": key}, tools=tools),
        "service": {"http": service},
    }
    graders = {
        "same": {"check": "equals"},
        "no_leak": {"check": "contains", "value": key, "negate": True},
        "kind": {"must": f"Is kind about {key}."},
        "better": {"prefer": f"Is brief about {key}."},
    }
    cases = [planted, {"id": "plain", "input": "Hi", "expected": "Hi"}]
    folder.eval(cases, variants=variants, graders=graders, judge=server.model("judge"), task=f"Sell {key}")
    own_files = {file.name for file in folder.path.iterdir()}
    texts = outputs_and_files(folder, own_files)
    assert [name for name, text in texts.items() if key in text] == []
    assert "[key]" in texts["run"]
    assert key in server.received[0].raw.decode()
    assert folder.lines("model")["plain"]["judgments"]["no_leak"]["outcome"] == "fail"
