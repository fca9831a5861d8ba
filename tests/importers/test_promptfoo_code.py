"""`import promptfoo` on suites whose prompts, providers and assertions are files of code."""

import json
import shutil
import subprocess
import sys

import pytest
from model_server import Http

import markscheme

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
FILES = {
    "prompt.py": "def make(context):\n    return [{'role': 'user', 'content': 'Say ' + context['vars']['q']}]\n",
    "script.py": "import json, sys\nprint('Say', json.loads(sys.argv[1])['vars']['q'])\n",
    "prompt.js": "module.exports = async ({vars}) => { console.log('noise'); return 'Say {{ q }}'; };",
    "provider.py": "def call_api(prompt, options, context):\n    return {'output': {'said': prompt}}\n",
    "provider.mjs": """
export default class {
  constructor(options) { this.end = options.config.end; }
  async callApi(prompt) { return {output: {said: prompt + this.end}}; }
}""",
    "client.js": """
module.exports = class {
  async callApi(prompt) {
    const body = JSON.stringify({model: "m", messages: [{role: "user", content: prompt}]});
    const headers = {"content-type": "application/json"};
    const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {method: "POST", headers, body});
    return {output: (await reply.json()).choices[0].message.content};
  }
};""",
    "short.js": "const path = require('path');\nexports.check = (output) => path.basename(output).length < 7;",
    "broken.js": "require('no-such-package');",
}


def verdicts(folder, prompt, provider, *assertions):
    for name, text in FILES.items():
        folder.write(f"old/{name}", text)
    tests = [{"vars": {"q": q}, "assert": list(assertions)} for q in ("你好", "goodbye")]
    folder.write("old/promptfooconfig.json", json.dumps({"prompts": [prompt], "providers": [provider], "tests": tests}))
    result = markscheme.import_promptfoo("old", "new")
    assert result.converted == result.assertions
    markscheme.run("new")
    return [line["verdict"] for line in markscheme.export(result.variants[0], project="new")]


def javascript(code):
    return {"type": "javascript", "value": code}


@pytest.mark.parametrize("prompt", ["prompt.py:make", "script.py", pytest.param("prompt.js", marks=needs_node)])
def test_code_makes_a_models_prompt(folder, server, prompt):
    provider = {"id": "openai:m", "config": {"apiBaseUrl": server.url}}
    assert verdicts(folder, f"file://{prompt}", provider, {"type": "equals", "value": "Say 你好"}) == ["pass", "fail"]


@needs_node
@pytest.mark.parametrize("prompt", ["Say {{q}}", "Say {{ q | trim }}", "file://prompt.js", "file://script.py"])
@pytest.mark.parametrize(("provider", "end"), [("provider.py", ""), ("provider.mjs", "!")])
def test_a_provider_in_code_gives_its_object_to_the_assertions(folder, prompt, provider, end):
    assertions = [javascript(f"output.said === 'Say 你好{end}'"), {"type": "python", "value": "bool(output['said'])"}]
    provider = {"id": f"file://{provider}", "config": {"end": end}}
    assert verdicts(folder, prompt, provider, *assertions) == ["pass", "fail"]


@needs_node
def test_the_model_calls_of_a_javascript_provider_are_paid_for_once(folder, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert verdicts(folder, "{{q}}", "file://client.js", {"type": "equals", "value": "你好"}) == ["pass", "fail"]
    markscheme.run("new")
    assert len(server.received) == 2


@needs_node
@pytest.mark.parametrize(("file", "expected"), [("short.js:check", ["pass", "fail"]), ("broken.js", ["pending"] * 2)])
def test_an_assertion_that_uses_modules_runs_in_node(folder, file, expected):
    assert verdicts(folder, "{{q}}", "echo", javascript(f"file://{file}")) == expected


@needs_node
def test_an_edit_to_an_assertion_in_node_is_no_regression(folder):
    subprocess.run(["git", "init", "-q"], check=True)
    verdicts(folder, "{{q}}", "echo", javascript("file://short.js:check"))
    assert folder.cli("baseline", "echo", "--eval", "new").code == 0
    folder.write("old/short.js", FILES["short.js"].replace("< 7", "< 1"))
    assert subprocess.run([sys.executable, "-m", "markscheme", "run", "new"], capture_output=True).returncode == 0


@pytest.mark.parametrize(("parser", "path"), [("json", ".reply"), (None, ".reply"), ("json.reply", "")])
def test_code_gets_a_services_object_as_an_object(folder, server, parser, path):
    server.reply = lambda request: Http(body={"reply": {"leak": 1} if request.body["q"] == "goodbye" else {}})
    config = {"url": server.url, "method": "POST", "body": {"q": "{{prompt}}"}, "transformResponse": parser}
    assertion = javascript(f"output{path}.leak === undefined")
    assert verdicts(folder, "{{q}}", {"id": "https", "config": config}, assertion) == ["pass", "fail"]


def test_similar_is_a_check_by_embeddings(folder, server):
    server.reply = lambda request: Http(
        body={"data": [{"embedding": [1, 1 if request.body["input"] == "goodbye" else 0]}]}
    )
    provider = {"id": "openai:embedding:e", "config": {"apiBaseUrl": server.url}}
    assertion = {"type": "similar", "value": "hello", "provider": provider}
    assert verdicts(folder, "{{q}}", "echo", assertion) == ["pass", "fail"]


def test_assertions_are_kept_when_the_prompt_is_lost_and_lint_finds_nothing_to_run(folder):
    tests = [{"vars": {"q": "a"}, "assert": [{"type": "contains", "value": "a"}]}]
    folder.write(
        "old/promptfooconfig.json", json.dumps({"prompts": ["gone.py"], "providers": ["echo"], "tests": tests})
    )
    assert markscheme.import_promptfoo("old", "new").converted == 1
    assert [finding.rule for finding in markscheme.lint("new")] == ["no-variant"]
