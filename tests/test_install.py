"""markscheme works when it is installed in a clean environment, away from the checkout."""

import re
import shutil
import subprocess
import sys
import urllib.request

import pytest
from folders import REPO
from manual.test_manual import blocks, commands
from uv import find_uv_bin

pytestmark = pytest.mark.wheel


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8", **options).stdout


def wheel(scratch):
    run(sys.executable, "-m", "build", "--outdir", scratch, REPO)  # by way of the source distribution
    return next(scratch.glob("*.whl"))


def git_url(scratch):
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z", cwd=REPO).split("\0"):
        if (REPO / name).is_file():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, scratch / name)
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *step, cwd=scratch)
    return f"git+{scratch.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_readmes_examples_and_serve_work_from_a_clean_install(source, folder, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # uv leaves compiling to the first import
    home = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", home)
    run(find_uv_bin(), "pip", "install", "--quiet", "--python", home, source(tmp_path_factory.mktemp("source")))
    markscheme = home / "bin" / "markscheme"

    for language, title, text in blocks(REPO / "README.md"):
        if title:
            folder.write(title, text)
        for words, status in commands(text) if language == "sh" else ():
            assert subprocess.run([markscheme, *words[1:]]).returncode == status, words
    assert "OK  current → candidate" in run(markscheme, "run")
    assert "<html" in run(markscheme, "report", "--format", "html")
    with subprocess.Popen([markscheme, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            page = urllib.request.urlopen(address).read().decode()
            assets = re.findall(r'"(/static/[^"]+)"', page)
            assert "candidate" in page
            assert {urllib.request.urlopen(address + asset).status for asset in assets} == {200}
        finally:
            server.terminate()
    folder.eval(1, judge="openai:none", graders={"tone": {"rubric": "toxicity"}})
    assert "<issue_description>" in run(markscheme, "judge-prompt", "tone")
