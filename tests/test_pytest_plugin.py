"""An `Eval` in a test module, run by a pytest of its own."""

import subprocess
import sys

import pytest
from repositories import BROKEN, against, passes

import markscheme
from markscheme.testing import assert_no_regression
from markscheme.usercode import load_function

MODULE = """
import markscheme as ms
from agent import answer
from .settings import SAME

CASES = [{'input': f'q{n}', 'expected': f'q{n}'} for n in range(6)]
support = ms.Eval('support', cases=CASES, variants={'v': lambda text: answer(text)}, graders=SAME)
GATE = {'metrics': {'pass_rate': {'min': 0.4}}}
floor = ms.Eval('floor', cases=CASES, variants={'v': answer}, graders=SAME, gate=GATE)
used = ms.Eval('used', cases=CASES, variants={'v': answer}, graders=SAME)

def test_its_own():
    assert used.name == 'used'
"""


def run_pytest(repo, *flags):
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", *flags]
    return subprocess.run(command, cwd=repo.path, capture_output=True, text=True).stdout


def test_an_eval_is_collected_and_compared_with_a_revision(repo):
    repo.write("checks/__init__.py", "")
    repo.write("checks/settings.py", "SAME = {'same': {'check': 'equals'}}")
    repo.write("checks/test_support.py", MODULE)
    repo.commit()
    alone = run_pytest(repo)
    assert "floor[gate] PASSED" in alone
    assert "support[gate] FAILED" in alone
    assert "`support` has no baseline to be compared with and no `min`" in alone
    assert "1 failed, 2 passed" in alone
    repo.write("agent.py", BROKEN)
    compared = run_pytest(repo, "--markscheme-baseline", "git:main", "-k", "support and gate and not floor")
    assert "regressed: 3 cases" in compared
    assert ("pass_rate" in compared, "testing.py" in compared) == (True, False)


def test_a_test_that_could_never_fail_is_an_error(repo):
    with pytest.raises(markscheme.MarkschemeError, match="could never fail"):
        assert_no_regression()
    repo.commit()
    assert assert_no_regression(baseline="git:main").verdict == "ok"


def test_an_eval_made_in_a_function_runs_the_revisions_code(repo, server):
    def made(variant):
        return markscheme.Eval(
            cases="cases.jsonl", variants={"v": variant}, graders={"same": lambda c, a: a.answer == c.input}
        )

    repo.commit()
    repo.write("agent.py", BROKEN)
    assert passes(against(project=made({"python": "agent:answer"}))) == {"v@main": 6, "v": 3}
    assert passes(against(project=made(load_function(repo.path, "agent:answer")))) == {"v@main": 6, "v": 3}
    for variant, said in ((lambda text: text, "top level"), (server.model(), "model and prompts are not known")):
        with pytest.raises(markscheme.MarkschemeError, match=said):
            against(project=made(variant))
