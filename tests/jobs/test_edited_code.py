"""An edit to the user's code, or to a file that it reads, is never hidden by something stored."""

import pytest
from dialects import EQUALS

import markscheme

READS = "open('ending.txt').read()"


@pytest.mark.parametrize(
    ("code", "file", "before", "after"),
    [
        (None, "agent.py", "def answer(text): return text", "def answer(text): return 'no'"),
        ("from ending import END\ndef answer(text): return text + END", "ending.py", "END = ''", "END = '!'"),
        ("def answer(text): return text + __import__('end' + 'ing').END", "ending.py", "END = ''", "END = '!'"),
        (f"END = {READS}\ndef answer(text): return text + END", "ending.txt", "", "!"),
        (f"def answer(text): return text + {READS}", "ending.txt", "", "!"),
    ],
)
def test_resume_runs_edited_code_and_goes_on_with_unedited_code(folder, code, file, before, after):
    folder.write("agent.py", code or "")
    folder.write(file, before)
    folder.eval(2, variants={"v": {"python": "agent:answer"}}, graders=EQUALS)
    first = markscheme.run().runs[0]
    assert (first.cases["pass"], markscheme.run(resume=True).runs[0].id) == (2, first.id)
    folder.write(file, after)
    assert markscheme.run(resume=True).runs[0].cases["pass"] == 0


def test_a_python_model_is_called_again_in_each_new_run(folder):
    folder.write("models.py", f"def reply(messages): return messages[-1]['content'] + {READS}")
    folder.write("ending.txt", "")
    folder.eval(2, variants={"v": {"model": "python:models:reply"}}, graders=EQUALS)
    assert markscheme.run().runs[0].cases["pass"] == 2
    folder.write("ending.txt", "!")
    assert markscheme.run().runs[0].cases["pass"] == 0


CHECK = "\ndef clean(case, attempt): return attempt.answer not in BANNED"
JUDGE = """
def judge(messages):
    return '{"reason": "", "verdict": "%s"}' % ("unsatisfied" if BANNED else "satisfied")
"""


@pytest.mark.parametrize("grader", [{"check": "python", "value": "own_graders:clean"}, {"must": "It is clean."}])
@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("BANNED = []", "BANNED = ['q0', 'q1']", ""),
        ("BANNED = []", "BANNED = []\nBANNED.extend(['q0', 'q1'])", ""),
        ("BANNED = open('words.txt').read().split()", None, "q0 q1"),
    ],
)
def test_a_baseline_is_graded_again_after_an_edit_to_what_a_grader_uses(folder, grader, before, after, words):
    folder.write("words.txt", "")
    folder.write("own_graders.py", before + CHECK + JUDGE)
    variants = {"v": folder.recorded("log", {"c0": "q0", "c1": "q1"})}
    folder.eval(2, variants=variants, graders={"clean": grader}, judge="python:own_graders:judge")
    assert markscheme.baseline(markscheme.run().runs[0].id).cases["pass"] == 2
    folder.write("words.txt", words)
    folder.write("own_graders.py", (after or before) + CHECK + JUDGE)
    result = markscheme.run()
    assert (result.verdict, [run.cases["fail"] for run in result.runs]) == ("ok", [2, 2])


@pytest.mark.parametrize("variant", [{"python": "agent:answer"}, {"model": "python:agent:answer"}])
def test_the_traceback_of_the_users_exception_is_kept(folder, variant):
    folder.write("agent.py", "def look_up(): raise KeyError('订单')\ndef answer(text): return look_up()")
    folder.eval(1, variants={"v": variant}, graders=EQUALS)
    lines = markscheme.run().excerpts[0].traceback.splitlines()
    frames = [line.rpartition("/")[2] for line in lines if line.startswith("  File")]
    assert (frames, lines[-1]) == (
        ['agent.py", line 2, in answer', 'agent.py", line 1, in look_up'],
        "KeyError: '订单'",
    )
