import sys
import tempfile
from importlib.util import spec_from_file_location

import pytest
from dialects import EQUALS
from repositories import AGENT, BROKEN, GOOD, against, notes, passes

import markscheme
from markscheme.api.project import open_project
from markscheme.execution.versions.version import Versions
from markscheme.jobs.git_baseline import variant_at
from markscheme.spec.suite import load_suite


def test_a_drop_is_confirmed_against_the_old_code_and_the_checkout_is_left_as_it_was(
    repo, monkeypatch, tmp_path_factory
):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path_factory.mktemp("copies")))
    repo.commit()
    repo.write("agent.py", BROKEN)
    repo.git("add", "agent.py")
    repo.write("untracked.txt", "x")

    def state():
        index = (repo.path / ".git/index").read_bytes()
        return index, repo.git("--no-optional-locks", "status", "--porcelain"), repo.git("worktree", "list")

    before, result = state(), against()
    assert (result.verdict, passes(result)) == ("regressed", {"v@main": 6, "v": 3})
    assert result.comparisons[0].retries.broke == ["c0", "c1", "c2"]
    assert (state(), list(temporary.iterdir())) == (before, [])
    assert markscheme.compare("v@main", "v").verdict == "regressed"


def test_three_dots_mean_the_merge_base(repo):
    repo.commit()
    repo.git("branch", "work")
    repo.write("agent.py", BROKEN)
    repo.commit()
    repo.git("switch", "work")
    assert (passes(against("main...")), passes(against("main"))["v@main"]) == ({"v@main": 6, "v": 6}, 3)


@pytest.mark.parametrize("install", ["path", "finder", "copy"])
def test_late_imports_from_an_installed_src_layout_are_old_too(repo, monkeypatch, tmp_path_factory, install):
    package = f"shop_{install}"
    repo.write("pyproject.toml", "")
    repo.write(f"src/{package}/__init__.py", "")
    repo.write(f"src/{package}/late.py", GOOD)
    repo.write("agent.py", f"def answer(text):\n    from {package} import late\n    return late.answer(text)")
    repo.commit()
    repo.write(f"src/{package}/late.py", BROKEN)
    outside = tmp_path_factory.mktemp("outside") / "site-packages"
    (outside / (package if install == "copy" else "")).mkdir(parents=True)
    if install == "path":
        sys.path.append(str(repo.path / "src"))
    elif install == "copy":
        (outside / package / "__init__.py").touch()
        (outside / package / "late.py").write_text(BROKEN)
        sys.path.append(str(outside))
    else:  # as setuptools installs a package for editing
        finder = f"""
import sys, importlib.util
class Finder:
    def find_spec(name, path, target=None):
        if name == {package!r}:
            return importlib.util.spec_from_file_location(name, {str(repo.path / "src" / package / "__init__.py")!r})
sys.meta_path.append(Finder)
"""
        (outside / "sitecustomize.py").write_text(finder)
        monkeypatch.setenv("PYTHONPATH", str(outside))
        monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
        spec_from_file_location("finder", outside / "sitecustomize.py").loader.exec_module(type(sys)("finder"))
    assert passes(against()) == {"v@main": 6, "v": 3}


def test_the_old_code_reads_the_old_files_from_an_eval_in_a_subfolder(repo):
    repo.write("evals/agent.py", "def answer(text): return text + open('ending.txt').read()")
    repo.write("ending.txt", "")
    repo.write("evals/markscheme.yaml", (repo.path / "markscheme.yaml").read_text().replace("cases.j", "../cases.j"))
    repo.commit()
    repo.write("ending.txt", "!")
    assert passes(against(project="evals")) == {"v@main": 6, "v": 0}


def test_a_model_gets_its_old_settings_and_prompt_file(repo, server):
    server.reply = lambda request: request.user
    repo.write("prompt.txt", "{{ input }}")
    repo.eval(variants={"v": server.model(prompt={"file": "prompt.txt"})}, graders=EQUALS)
    repo.commit()
    repo.write("prompt.txt", "Say {{ input }}")
    assert passes(against()) == {"v@main": 6, "v": 0}


def test_recorded_answers_are_compared_with_the_committed_ones_only(repo):
    repo.eval(2, variants={"v": repo.recorded("log", {"c0": "q0", "c1": "q1"})}, graders=EQUALS)
    repo.commit()
    repo.recorded("log", {"c0": "q0", "c1": "no"})
    assert passes(against()) == {"v@main": 2, "v": 1}
    repo.git("rm", "-q", "--cached", "log.jsonl")
    repo.write(".gitignore", "log.jsonl\n")
    repo.commit()
    with pytest.raises(markscheme.MarkschemeError, match=r"log\.jsonl is not committed in main"):
        against()


def test_each_variant_has_its_own_baseline_and_a_new_one_is_gated_alone(repo):
    repo.write("other.py", BROKEN)
    variants = AGENT | {"w": {"python": "other:answer"}}
    repo.eval(variants=variants, graders=EQUALS)
    repo.commit()
    repo.write("newest.py", "def answer(text): return 'no'")
    gate = {"metrics": {"pass_rate": {"min": 0.4}}}
    repo.eval(variants={"x": {"python": "newest:answer"}} | variants, graders=EQUALS, gate=gate)
    result = against()
    assert [(item.baseline, item.candidate, item.verdict) for item in result.comparisons] == [
        ("v@main", "v", "ok"),
        ("w@main", "w", "ok"),
    ]
    assert (result.verdict, "`x` did not exist in main" in notes(result)) == ("regressed", True)
    for format in ("md", "summary", "html"):
        assert "regressed" in markscheme.report(format=format).lower()
    assert 'name="markscheme gate" tests="3" failures="1"' in markscheme.report(format="junit")


def test_an_eval_that_was_moved_is_found_and_a_new_one_is_gated_alone(repo):
    repo.git("commit", "--allow-empty", "-m", "Nothing yet")
    assert passes(against()) == {"v": 6}
    repo.commit()
    repo.git("mv", "markscheme.yaml", "support.yaml")
    assert passes(against(project="support.yaml")) == {"v@main": 6, "v": 6}


@pytest.mark.parametrize(
    ("old", "code", "said"),
    [
        ("import gone_since", 2, "No module named 'gone_since'"),
        ("import os\nos._exit(7)", 2, "ended with status 7"),
        ("def answer(text): raise KeyError('old')", 3, 'File "agent.py", line 1, in answer'),
    ],
)
def test_old_code_that_cannot_work_ends_the_run_with_its_error(repo, old, code, said):
    repo.write("agent.py", old)
    repo.commit()
    repo.write("agent.py", GOOD)
    ran = repo.cli("run", "--baseline", "git:main")
    assert (ran.code, said in ran.out + ran.err) == (code, True), ran
    if code == 3:
        assert "# markscheme: inconclusive" in markscheme.report()


def test_a_module_that_the_revision_lacks_is_not_taken_from_today(repo):
    repo.write("agent.py", "from uncommitted import answer")
    repo.commit()
    repo.write("uncommitted.py", GOOD)
    with pytest.raises(markscheme.MarkschemeError, match=r"cannot start as it is in main.*'uncommitted'"):
        against()


def test_code_that_no_revision_has_is_refused_unless_it_is_shared_and_then_named(repo):
    repo.write(".gitignore", "agent.py\n")
    repo.commit()
    with pytest.raises(markscheme.MarkschemeError, match=r"git ignores agent\.py"):
        against()
    repo.eval(variants=AGENT, graders=EQUALS, shared=["agent.py"])
    assert "today's code was run" in notes(against())


def test_a_shallow_clone_is_told_how_to_fetch(repo, tmp_path_factory):
    repo.commit()
    repo.commit()
    clone = tmp_path_factory.mktemp("clone")
    repo.git("clone", "--depth", 1, repo.path.as_uri(), clone)
    with pytest.raises(markscheme.MarkschemeError, match=r"shallow clone.*fetch-depth: 0"):
        against("HEAD~1", clone)


@pytest.mark.parametrize(
    ("ref", "said"), [("mian", "no revision `mian`"), ("", "not a git revision"), ("--all", "not a git revision")]
)
def test_a_wrong_revision_is_refused(repo, ref, said):
    repo.commit()
    with pytest.raises(markscheme.MarkschemeError, match=said):
        against(ref)


def test_an_http_variant_is_told_what_to_do(repo, server):
    repo.eval(variants={"v": {"http": {"url": server.url}}}, graders=EQUALS)
    repo.commit()
    ran = repo.cli("run", "--baseline", "git:main")
    assert (ran.code, "--save-baseline" in ran.err, server.received) == (2, True, [])


def test_what_weakens_the_eval_is_listed(repo):
    repo.write("checks.py", "BANNED = ['x']\ndef clean(case, attempt): return attempt.answer not in BANNED")
    clean = {"clean": {"check": "python", "value": "checks:clean"}}
    repo.eval(variants=AGENT, graders=EQUALS | clean | {"short": {"check": "length", "max": 9}})
    repo.commit()
    assert not [line for line in against().comparisons[0].findings if line.startswith("Since")]
    repo.write("checks.py", "BANNED = []\ndef clean(case, attempt): return attempt.answer not in BANNED")
    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}"} for n in (1, 2, 3, 4, 5, 6)]
    cases[0]["expected"] = "other"
    repo.eval(cases, variants=AGENT, graders=EQUALS | clean, gate={"tolerance": 0.5})
    assert [line for line in against().comparisons[0].findings if line.startswith("Since")] == [
        "Since main, 1 case was deleted: c0.",
        "Since main, 1 case was edited: c1.",
        "Since main, 1 case was added: c6.",
        "Since main, the grader `clean` was edited.",
        "Since main, the grader `short` was removed.",
        "Since main, `gate.tolerance` changed from unset to 0.5.",
    ]
    repo.eval(2, variants=AGENT, graders=EQUALS)
    assert against().verdict == "ok"


def test_ref_and_root_take_a_variants_files_from_elsewhere(repo):
    repo.write("agent.py", "def model(messages): return messages[-1]['content']\n" + GOOD)
    repo.write("prompt.txt", "{{ input }}")
    repo.commit()
    (repo.path / "prompt.txt").unlink()
    repo.write("agent.py", BROKEN)
    repo.write("before/agent.py", "def answer(text): return text if text != 'q0' else 'no'")
    variants = {
        "committed": {"model": "python:agent:model", "prompt": {"file": "prompt.txt"}, "ref": "HEAD"},
        "copied": {"python": "agent:answer", "root": "before"},
    }
    repo.eval(variants=variants | AGENT, graders=EQUALS, gate={"confirm": False})
    assert passes(markscheme.run()) == {"committed": 6, "copied": 5, "v": 3}
    assert markscheme.dry_run().attempts == 18


@pytest.mark.parametrize(("key", "said"), [("ref", "no revision `nowhere`"), ("root", "no folder nowhere")])
def test_a_wrong_ref_or_root_is_refused_with_its_line(repo, key, said):
    repo.eval(variants={"v": {"python": "agent:answer", key: "nowhere"}}, graders=EQUALS)
    with pytest.raises(markscheme.MarkschemeError, match=rf"markscheme.yaml:6: variants.v.{key}: .*{said}"):
        markscheme.run()


def test_a_stopped_run_resumes_against_its_revision(repo, server):
    repo.eval(variants={"v": server.model(price={"input": 1, "output": 1})}, graders=EQUALS)
    repo.commit()
    stopped = against(budget=0)
    resumed = markscheme.run(resume=True)
    assert (stopped.verdict, resumed.verdict) == ("inconclusive", "ok")
    assert [run.id for run in resumed.runs] == [run.id for run in stopped.runs]


def test_a_variant_can_be_had_as_at_any_commit(repo):
    commit = repo.commit()
    suite = load_suite(open_project(None).config())
    with Versions(repo.path) as versions:
        run = variant_at(suite, "v", commit, versions).run
        assert (run.variant, run.plan.variant["ref"]) == (f"v@{commit[:7]}", commit)
        assert variant_at(suite, "other", commit, versions) is None
