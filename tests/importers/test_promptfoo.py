"""`import promptfoo`. verdicts.json is what promptfoo 0.126.0 gave for the suite; the `promptfoo` test checks that."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from model_server import Http

import markscheme as ms
from markscheme.spec.yaml_file import read_yaml

HERE = Path(__file__).parent
KEY = "sk-live-0123456789abcdef"


def reply(request):
    """The variant repeats its last message. The judge goes by a word in the answer, in the form asked for."""
    if request.model != "judge":
        return request.user
    asked = json.dumps(request.messages)
    share = 0 if "BAD" in asked else 0.5 if "MIDDLING" in asked else 1
    schema = request.body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", {})
    if any("enum" in kind for kind in schema.values()):
        choices = {name: kind.get("enum", ["Because."]) for name, kind in schema.items()}
        named = {
            name: ("pass" if share else "fail") if "pass" in kinds else sorted(kinds)[int(share * (len(kinds) - 1))]
            for name, kinds in choices.items()
        }
        return json.dumps(named)
    if "single character" in asked:
        return "Because.\nY" if share else "Because.\nN"
    score = share * 10 if "steps" in asked.lower() else share
    return json.dumps(
        {
            "steps": ["Read it."],
            "category": "C" if share else "D",
            "reason": "Because.",
            "pass": share > 0,
            "score": score,
        }
    )


@pytest.fixture
def suite(folder, server):
    server.reply = reply
    shutil.copytree(HERE / "suite", folder.path / "old", ignore=shutil.ignore_patterns("__pycache__"))
    config = folder.path / "old" / "promptfooconfig.yaml"
    config.write_text(config.read_text("utf-8").replace("SERVER", server.url), "utf-8")
    return config


def recorded():
    return json.loads((HERE / "verdicts.json").read_text("utf-8"))


def by_test(pairs):
    verdicts = {}
    for description, verdict in pairs:
        verdicts.setdefault(description, []).append(verdict)
    return verdicts


def written(folder):
    return "".join(path.read_text("utf-8") for path in (folder.path / "new").rglob("*") if path.is_file())


def imported(folder, config):
    folder.write("old/promptfooconfig.yaml", config if isinstance(config, str) else json.dumps(config, indent=1))
    return folder.cli("import", "promptfoo", "old", "--out", "new")


def test_every_case_gets_the_verdict_that_promptfoo_gives(folder, server, suite):
    result = ms.import_promptfoo(suite, "new")
    assert (result.converted, server.received, "sk-not" in written(folder)) == (result.assertions, [], False)
    ms.run("new")
    cases = read_yaml(folder.path / "new/cases.yaml").value
    verdicts = (line["verdict"] for line in ms.export("gpt-4o-mini", project="new"))
    assert by_test(zip((case["description"] for case in cases), verdicts, strict=True)) == recorded()
    assert [message["content"] for message in server.received[0].messages[:3]] == [
        "You work for Acme.",
        "Hello",
        "Hello from ACME",
    ]


@pytest.mark.promptfoo
def test_promptfoo_itself_gives_the_recorded_verdicts(folder, suite):
    quiet = dict.fromkeys(
        (
            "PROMPTFOO_DISABLE_TELEMETRY",
            "PROMPTFOO_DISABLE_UPDATE",
            "PROMPTFOO_DISABLE_REMOTE_GENERATION",
            "PROMPTFOO_DISABLE_SHARING",
        ),
        "1",
    )
    environment = os.environ | quiet | {"PROMPTFOO_CONFIG_DIR": str(folder.path / "home")}
    command = ["promptfoo", "eval", "-c", suite, "--no-cache", "--no-write", "--no-table", "-o", "out.json"]
    subprocess.run(command, env=environment, check=False)
    rows = sorted(
        json.loads((folder.path / "out.json").read_text("utf-8"))["results"]["results"], key=lambda row: row["testIdx"]
    )
    assert by_test((row["testCase"]["description"], "pass" if row["success"] else "fail") for row in rows) == recorded()


def test_a_small_suite_becomes_a_small_eval(folder):
    folder.write("old/prompts.txt", "Translate:\n{{ text }}\n---\nIn French: {{text | trim}}\n")
    config = """
prompts: [file://prompts.txt]
providers: [openai:gpt-6-luna]
defaultTest: {assert: [{type: icontains, value: bon, metric: Greeting}]}
tests:
  - {description: Morning, vars: {text: "007"}, metadata: {level: easy}}
  - {vars: {text: Good night}, assert: [{type: equals, value: Bonne nuit}]}
"""
    assert imported(folder, config).out.startswith("Made 2 variants and 2 cases. Converted 3 of 3 assertions.\nWrote")
    assert (
        (folder.path / "new/markscheme.yaml").read_text()
        == """\
cases: cases.yaml

variants:
  prompts-1:
    model: openai:gpt-6-luna
    prompt:
      file: prompts/prompts-1.md
  prompts-2:
    model: openai:gpt-6-luna
    prompt: 'In French: {{input | trim}}'

graders:
  greeting:
    check: contains
    value: bon
    ignore_case: true
"""
    )
    assert (
        (folder.path / "new/cases.yaml")
        .read_text()
        .startswith("- id: morning\n  description: Morning\n  input: '007'\n")
    )
    assert folder.cli("import", "promptfoo", "old", "--out", "new").code == 2


def test_a_chat_in_yaml_may_begin_with_comments(folder):
    folder.write(
        "old/chat.yaml", "# A chat.\n\n- role: system\n  content: Be kind.\n- {role: user, content: '{{q}}'}\n"
    )
    imported(
        folder, {"prompts": ["file://chat.yaml"], "providers": ["ollama:chat:a:7b"], "tests": [{"vars": {"q": "a"}}]}
    )
    variants = read_yaml(folder.path / "new/markscheme.yaml").value["variants"]
    assert list(variants.values()) == [{"model": "ollama:a:7b", "system": "Be kind.", "prompt": "{{input}}"}]


def test_no_code_is_run_and_what_is_not_converted_is_listed_and_stays_pending(folder):
    folder.write("old/make.py", "open('ran', 'w')")
    config = """
prompts: ["{{q}}", "file://make.rb:prompt"]
providers: [echo, "bedrock:some-model"]
extensions: ["file://make.py:hook"]
tests:
  - file://make.py:tests
  - {vars: {q: a}, assert: [{type: bleu, value: a}]}
  - {vars: {q: "file://make.py"}, assert: [{type: equals, value: a}]}
  - {vars: {q: a}, assert: [{type: javascript, value: "require('fs').existsSync(output)"}]}
  - {vars: {q: a}, assert: [{type: contains, value: a}]}
"""
    out = imported(folder, config).out
    assert sorted(re.findall(r"promptfooconfig.yaml:(\d+)", out), key=int) == ["2", "3", "4", "6", "7", "8", "9"]
    assert not (folder.path / "ran").exists()
    ran = folder.cli("run", "new", "--json")
    assert (ran.code, ran.json["runs"][0]["cases"]) == (3, {"pass": 1, "fail": 0, "pending": 3})


def test_a_service_is_called_as_before_and_its_key_is_not_copied(folder, server, monkeypatch):
    server.reply = lambda request: Http(body={"data": [{"text": request.body["q"].upper()}]})
    headers = {"Authorization": f"Bearer {KEY}", "X-Team": "{{ env.TEAM }}"}
    service = {"url": server.url, "method": "POST", "headers": headers, "body": {"q": "{{prompt}}", "who": "{{id}}"}}
    tests = [{"vars": {"id": "u1", "answer": 'say "hi"'}, "assert": [{"type": "equals", "value": 'Q: SAY "HI"'}]}]
    for number, parser in enumerate(("json.data[0].text", "(json) => json.data.map(item => item.text).join('')")):
        providers = [
            {"id": "https", "config": service | {"transformResponse": parser}},
            {"id": f"{server.url}?api_key={KEY}"},
        ]
        ran = imported(
            folder, {"prompts": ["q: {{answer}}"], "providers": providers, "tests": tests, "env": {"K": KEY}}
        )
        assert (KEY in ran.out + written(folder), "Set AUTHORIZATION" in ran.out) == (False, True)
        monkeypatch.setenv("AUTHORIZATION", "k")
        monkeypatch.setenv("TEAM", "t")
        assert ms.run("new").runs[0].cases["pass"] == 1
        (folder.path / "new").rename(f"done{number}")
    sent = server.received[0]
    assert (sent.body["who"], sent.headers["authorization"], sent.headers["x-team"]) == ("u1", "Bearer k", "t")


def test_a_python_provider_gets_its_prompt_config_and_vars_in_each_scenario(folder):
    code = """
def call_api(prompt, options, context):
    return {"output": prompt + options["config"]["end"] + context["vars"]["a"]}
"""
    folder.write("old/my-provider.py", code)
    scenario = {
        "config": [{"vars": {"a": "1"}}, {"vars": {"a": "2"}}],
        "tests": [{"assert": [{"type": "equals", "value": "<{{a}}>{{a}}"}]}],
    }
    providers = [{"id": "file://my-provider.py", "config": {"end": ">"}}]
    imported(folder, {"prompts": ["<{{a}}{{unset}}"], "providers": providers, "scenarios": [scenario]})
    assert ms.run("new").runs[0].cases["pass"] == 2


@pytest.mark.parametrize(
    "text", ["007", "1e3", "null", "true", "a: b", " a\nb ", "a\r\nb", "a\n\n\n", "\ta", "# a", "中\u2028文", "~", ".5"]
)
def test_any_text_is_written_so_that_it_reads_back(folder, text):
    tests = [{"vars": {"a": f"{text}\n", "b": 1}, "assert": [{"type": "equals", "value": text}]}]
    imported(folder, {"prompts": ["{{a}}"], "providers": ["echo"], "tests": tests})
    assert ms.run("new").runs[0].cases["pass"] == 1


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("cases: a.jsonl", "not a promptfoo config"),
        ("tests: [{$ref: '#/tests/0'}]", "in a circle"),
        ("tests: [{vars: 5}]", "should be a mapping"),
        ("tests: [{assert: [contains]}]", "should be a mapping"),
        ("tests: [{vars: {" + ", ".join(f"v{n}: [a, b, c, d]" for n in range(12)) + "}}]", "which is the limit"),
        (json.dumps({"tests": [], "scenarios": [{"config": [{}] * 500, "tests": [{}] * 500}]}), "which is the limit"),
    ],
)
def test_a_config_that_cannot_be_read_is_refused_and_nothing_is_written(folder, config, said):
    ran = imported(folder, config)
    assert (ran.code, said in ran.err, (folder.path / "new").exists()) == (2, True, False), ran.err


@pytest.mark.parametrize(
    "code",
    ["while (true) {}\nreturn 1", "const a = [];\nfor (;;) a.push('x'.repeat(1e6));", "require('fs')", "std.open('/')"],
)
@pytest.mark.slow
def test_javascript_has_limits_and_no_access_to_files(folder, code):
    made = ms.Eval(cases=[{"input": "a"}], variants={"v": str}, graders={"g": {"check": "javascript", "value": code}})
    assert ms.run(made).runs[0].problems == {"check_failed": 1}


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("q,__expected,\n  \na,a,\n,,\n", "Made 1 variant and 1 case. Converted 1 of 1"),
        ("q,__Expected\na,a\n", "Converted 1 of 1"),
        ("Q,__expected\na,a\n", "the var `q`, which no test gives"),
        ("q;__expected\na;a\n", "t.csv:1: the header has a semicolon"),
        ("My tests,\nq,__expected\na,a\n", "t.csv:2: a cell has no heading"),
        ("Asked,Wanted\nq,__expected\na,a\n", "t.csv:2: this row looks like the header"),
    ],
)
def test_a_table_of_tests_as_spreadsheets_save_it_is_read_or_its_fault_is_named(folder, table, said):
    folder.write("old/t.csv", table)
    ran = imported(folder, {"prompts": ["{{q}}"], "providers": ["echo"], "tests": "file://t.csv"})
    assert said in ran.out + ran.err
