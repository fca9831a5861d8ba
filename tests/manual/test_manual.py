"""The manual is true: its commands run, its settings are valid, and its tables match the code."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import typer.main
from folders import REPO
from manual.reference import leaf_commands, refreshed
from markdown_it import MarkdownIt
from repositories import Repository

import markscheme
from markscheme.cli import app
from markscheme.spec.eval_schema import eval_schema
from markscheme.spec.yaml_file import parse_yaml, read_yaml

SKILL = REPO / "skills" / "markscheme" / "SKILL.md"
PAGES = sorted([*REPO.glob("*.md"), *REPO.glob("docs/*.md"), *REPO.glob("examples/*/README.md"), SKILL])
each_page = pytest.mark.parametrize("page", PAGES, ids=[str(page.relative_to(REPO)) for page in PAGES])


def blocks(page):
    """Each fenced block: its language, the file that it is, if any, and its text."""
    for token in MarkdownIt().parse(page.read_text("utf-8")):
        if token.type == "fence":
            title = re.search(r'title="(.+?)"', token.info)
            yield token.info.partition(" ")[0], title and title[1], token.content


def commands(text):
    """Each command's words, and the status that its comment says it exits with."""
    for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
        status = re.search(r"# exits with (\d)", line)
        yield shlex.split(line, comments=True), int(status[1]) if status else 0


def drafted(packet):
    """One reply that fits every request of `discover` and `generate`."""
    notes = [{"id": note["id"], "quote": note["text"]} for note in packet.get("notes", [])]
    return {
        "modes": [{"name": "Blame", "description": "", "notes": notes}],
        "criterion": "The answer never blames the customer.",
        "of": "answer",
        "dimensions": [{"name": "intent", "values": ["refund"]}],
        "cases": [{"number": item["number"], "input": f"Case {item['number']}"} for item in packet.get("wanted", [])],
    }


def agreeable(request):
    schema = request.body.get("response_format", {}).get("json_schema", {}).get("schema")
    if not schema:  # the tutorial's shop knows what its prompt says
        first = str(request.messages[0]["content"])
        return first if first.startswith("You answer for a small online shop.\n") else request.user
    if schema["properties"].keys() & {"modes", "criterion", "dimensions", "cases"}:
        return json.dumps(drafted(json.loads(request.user)))
    return json.dumps({key: kind.get("enum", ["Because."])[0] for key, kind in schema["properties"].items()})


def has_the_fields(value, shown):
    """Whether the value has each key that is shown, with the same text where the page does not leave that out."""
    if isinstance(shown, dict):
        return all(key in value and has_the_fields(value[key], item) for key, item in shown.items())
    if isinstance(shown, list):
        return all(any(has_the_fields(item, wanted) for item in value) for wanted in shown)
    return not isinstance(shown, str) or shown in (value, "…")


@each_page
def test_the_commands_and_code_run(page, folder, server, monkeypatch):
    server.reply = agreeable
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    printed = ""
    if page == SKILL:  # it is for a project that is where the tutorial's first edit leaves it
        files = [(title, text) for _, title, text in blocks(REPO / "docs" / "tutorial.md") if title]
        repository = Repository(folder.path)
        markscheme.init(agent="agent:answer")
        for title, text in files[:3]:
            folder.write(title, text)
        repository.commit()
        folder.write(*files[3])
    for language, title, text in blocks(page):
        if title:
            folder.write(title, text)
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], check=True)
        elif language == "sh":
            for words, status in commands(text):
                if words[0] != "markscheme":
                    assert subprocess.run(words).returncode == status, words
                    continue
                ran = folder.cli(*words[1:])
                assert ran.code == status, (words, ran)
                printed = ran.out
        elif language == "json" and page == SKILL:
            assert has_the_fields(json.loads(printed), json.loads(text)), text
        elif language == "text" and page.name == "tutorial.md":
            assert text in printed


@each_page
def test_commands_that_are_only_shown_have_real_flags(page):
    known = dict(leaf_commands(typer.main.get_command(app)))
    consoles = (text.replace("$ ", "") for language, _, text in blocks(page) if language == "console")
    shown = [words for text in consoles for words, _ in commands(text)]
    inline = re.findall(r"`markscheme ([a-z][^`]*)`", page.read_text("utf-8"))
    for name, *rest in [*(words[1:] for words in shown if words[:1] == ["markscheme"]), *map(str.split, inline)]:
        command = known.get(name) or known[f"{name} {rest[0]}"]
        flags = {flag for param in command.params for flag in param.opts}
        assert {word for word in rest if word.startswith("--")} <= flags


@each_page
def test_the_settings_shown_fit_the_schema(page):
    schema = eval_schema() | {"required": []}
    for language, title, text in blocks(page):
        if language == "yaml" and title in (None, "markscheme.yaml"):
            jsonschema.validate(parse_yaml(text, page.name).value, schema)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_reference_tables_are_as_the_code_gives_them(page):
    text = page.read_text("utf-8")
    assert refreshed(text) == text, "run `make docs`"


def test_the_readme_shows_real_output_and_lists_every_page(folder):
    shutil.copytree(REPO / "examples" / "essay-feedback", "essay", ignore=shutil.ignore_patterns(".*"))
    outputs = [text for language, _, text in blocks(REPO / "README.md") if language == "text"]
    for shown, command in zip(outputs, (["run"], ["blame", "strict", "lenient"]), strict=True):
        printed = folder.cli(*command, "--eval", "essay").out.splitlines()
        assert [line for line in shown.splitlines() if line not in printed] == []
    readme = (REPO / "README.md").read_text("utf-8")
    assert [page.name for page in REPO.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_schema_takes_the_examples_and_refuses_a_slip():
    validator = jsonschema.Draft202012Validator(eval_schema())
    validator.check_schema(validator.schema)
    for path in REPO.glob("examples/*/markscheme.yaml"):
        validator.validate(read_yaml(path).value)
    typos = [{"grader": {}}, {"graders": {"a": {"check": "equal"}}}, {"variants": {"a": {"model": "x:y", "sytem": ""}}}]
    assert [validator.is_valid({"cases": "cases.jsonl", **typo}) for typo in [{}, *typos]] == [
        True,
        False,
        False,
        False,
    ]
