"""Evals that are written in Python."""

import asyncio
import json
import pickle
import subprocess
import sys
from functools import partial

import pytest
from model_server import verdict
from repositories import Repository

import markscheme as ms
from markscheme.testing import assert_no_regression

CASES = [{"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}"} for n in range(10)]
EQUALS = {"right": {"check": "equals"}}
AGENTS = """
def old(text):
    return text

def new(text):
    return text if text < "q2" else "no idea at all"

def short(case, attempt):
    return len(attempt.answer) < 5, f"{len(attempt.answer)} characters"
"""
FILE = """
import markscheme as ms
import helpdesk

suffix = ""
support = ms.Eval(
    name="support",
    cases=[{"input": f"q{n}", "expected": f"q{n}"} for n in range(10)],
    variants={"agent": lambda text: helpdesk.old(text) + suffix},
    graders={"right": {"check": "equals"}, "short": lambda case, attempt: len(attempt.answer) < 80},
)
"""


def echo(cases, **settings):
    return ms.Eval(cases=cases, variants={"v": lambda text: text}, graders=EQUALS, **settings)


def ids(cases):
    made = echo(cases)
    return [line["case"] for line in ms.export(ms.run(made).runs[0].id, project=made)]


def comparable(result):
    comparison = result.comparisons[0].model_dump(exclude={"baseline_run", "candidate_run"})
    comparison["metrics"].pop("avg_latency_ms")
    return result.verdict, comparison, [(run.cases, run.metrics["short"]) for run in result.runs]


def test_the_same_eval_in_yaml_and_in_python_gives_equal_results(folder):
    folder.write("agents.py", AGENTS)
    graders = EQUALS | {"short": {"check": "python", "value": "agents:short"}}
    folder.eval(CASES, variants={name: {"python": f"agents:{name}"} for name in ("old", "new")}, graders=graders)
    exec(AGENTS, code := {})
    made = ms.Eval(
        "in python",
        cases=CASES,
        variants={name: code[name] for name in ("old", "new")},
        graders=EQUALS | {"short": code["short"]},
    )
    in_python = ms.run(made)
    assert comparable(in_python) == comparable(ms.run())
    assert (in_python.verdict, dict(in_python.excerpts[0].reasons)["short"]) == ("regressed", "14 characters")


def test_any_callable_is_a_variant_a_check_or_a_judge(folder):
    class Agent:
        def answer(self, text):
            return text

        async def __call__(self, text):
            return text

    async def awaited(text):
        return await asyncio.sleep(0, text)

    async def check(case, attempt):
        return attempt.answer == case.expected

    variants = {"method": Agent().answer, "object": Agent(), "async": awaited, "partial": partial("{}{}".format, "")}
    variants |= {
        "with settings": {"python": str, "timeout": 5},
        "模型": {"model": lambda messages: messages[0]["content"]},
    }
    graders = {"same": check, "kind": {"must": "It is kind."}, "routed": {"must": "It is right.", "by": check}}
    cases = [{**CASES[0], "graders": {"own": lambda case, attempt: case.id == "c0"}}, ms.Case("b", "x", "x")]
    made = ms.Eval(cases=cases, variants=variants, graders=graders, judge=lambda messages: verdict("satisfied"))
    assert [run.cases["pass"] for run in assert_no_regression(made).runs] == [2] * 6


def test_a_case_keeps_its_id_when_others_move_or_its_tags_or_expected_answer_change(folder):
    first, second = {"input": "a", "expected": "a"}, {"input": "b", "expected": "b"}
    a, b = ids([first, second])
    assert ids([second | {"tags": ["new"], "note": "x"}, {"input": "c", "expected": "c"}, first | {"expected": "A"}])[
        ::2
    ] == [b, a]
    in_files = folder.jsonl("rows.jsonl", [first, second]), folder.write("rows.csv", "input,expected\na,a\nb,b\n")
    assert [ids(path) for path in in_files] == [[a, b]] * 2


def test_cases_with_the_same_input_get_different_ids_in_any_order(folder):
    english, chinese = ({"input": "a", "expected": "a", "language": name} for name in ("en", "zh"))
    found = ids([english, chinese, chinese])
    assert (len(set(found)), ids([chinese, english])) == (3, found[1::-1])


def test_an_edited_closure_has_the_baseline_graded_again(folder):
    def with_limit(most):
        return ms.Eval(
            cases=CASES, variants={"v": str}, graders={"g": lambda case, attempt: len(attempt.answer) < most}
        )

    ms.baseline(ms.run(with_limit(5)).runs[0].id, project=with_limit(5))
    assert "graded again" not in str(ms.run(with_limit(5)).runs[0].notes)
    result = ms.run(with_limit(1))
    assert (result.verdict, [run.cases["fail"] for run in result.runs]) == ("ok", [10, 10])


def test_two_evals_run_at_once_inside_a_running_loop(folder):
    def made(name):
        return ms.Eval(name, cases=[{"input": "q", "expected": name}], variants={"v": lambda _: name}, graders=EQUALS)

    async def notebook():
        return [*await asyncio.gather(ms.run_async(made("a")), ms.run_async(made("b"))), ms.run(made("c"))]

    assert [result.runs[0].cases["pass"] for result in asyncio.run(notebook())] == [1, 1, 1]


def test_a_result_shows_its_text_as_text_and_survives_pickling_and_json(folder):
    result = ms.run(
        ms.Eval(cases=[{"input": "q", "expected": "x"}], variants={"<b>v": lambda _: "<img>"}, graders=EQUALS)
    )
    page = result._repr_html_()
    assert ("<table>" in page, "&lt;img&gt;" in page, "<img" in page or "<b>" in page) == (True, True, False)
    assert pickle.loads(pickle.dumps(result)) == result == ms.Result.model_validate_json(result.model_dump_json())


@pytest.mark.frameworks
def test_a_data_frame_goes_in_and_comes_out(folder):
    import pandas as pd

    cases = pd.DataFrame({"input": ["1", "2"], "expected": ["1", "3"], "level": [1, None]})
    table = ms.run(ms.Eval(cases=cases, variants={"a": str, "b": lambda _: "3"}, graders=EQUALS)).to_pandas()
    assert table[["variant", "input", "verdict", "right"]].to_numpy().tolist() == [
        ["a", "1", "pass", 1], ["a", "2", "fail", 0], ["b", "1", "fail", 0], ["b", "2", "pass", 1],
    ]  # fmt: skip
    assert table["case"].nunique() == 2


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"cases": [{"input": object()}]}, "cases[0]: cases.0.input: a object cannot be stored"),
        ({"cases": [{"expected": "a"}]}, "cases[0]: the case has no `input`"),
        ({"cases": object()}, "a list of cases, a DataFrame or a file's path"),
        ({"graders": {"g": {"check": "equal"}}}, "Did you mean `equals`?"),
        ({"task": print}, "task: a function cannot be used here"),
        ({"variants": {"v": {"python": lambda text: text, "ref": "main"}}}, "at the top level of a module"),
    ],
)
def test_a_mistake_is_named_with_its_place(folder, settings, said):
    with pytest.raises(ms.MarkschemeError) as raised:
        ms.run(ms.Eval(**{"cases": CASES, "variants": {"v": str}, "graders": EQUALS} | settings))
    assert said in str(raised.value)


def test_the_commands_take_a_python_file_and_do_not_run_its_own_call(folder):
    folder.write("evals/helpdesk.py", AGENTS)
    folder.write("evals/evals.py", FILE + "result = ms.run(support)\nopen('ran', 'w')\n")
    assert folder.cli("run", "evals/evals.py", "--json").json["runs"][0]["cases"]["pass"] == 10
    assert len(folder.cli("runs", "--eval", "evals/evals.py", "--json").json) == 1
    assert folder.cli("report", "--eval", "evals/evals.py").out.startswith("# support: ok")
    assert folder.cli("lint", "--eval", "evals/evals.py").code == 0
    assert not (folder.path / "ran").exists()
    ran = folder.cli("align", "right", "--apply", "--eval", "evals/evals.py")
    assert (ran.code, "needs an eval in YAML" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import markscheme", "defines no eval"),
        ("import markscheme as ms\na = ms.Eval('a', cases=[])\nb = ms.Eval('b', cases=[])", "defines 2 evals: a, b"),
        ("def (", "SyntaxError"),
        ("import markscheme as ms\nms.Eval(cases=[], grader={})", "unexpected keyword argument 'grader'"),
    ],
)
def test_a_file_that_does_not_define_one_eval_is_refused(folder, code, said):
    folder.write("evals.py", code)
    ran = folder.cli("run", "evals.py")
    assert (ran.code, said in ran.err) == (2, True)


def test_a_long_lived_project_sees_an_edit_to_a_module_that_the_file_imports(folder):
    folder.write("helpdesk.py", AGENTS)
    project = ms.Project(folder.write("evals.py", FILE))
    assert ms.run(project).runs[0].cases["pass"] == 10
    folder.write("helpdesk.py", AGENTS + "old = new")
    assert ms.run(project).runs[0].cases["pass"] == 2


@pytest.fixture
def repository(folder):
    repository = Repository(folder.path)
    repository.write("helpdesk.py", AGENTS)
    repository.write("evals.py", FILE + "print(ms.run(support, baseline='git:main').model_dump_json())")
    repository.commit()
    return repository


def test_a_git_baseline_runs_the_old_closure_and_lists_the_edited_check(repository):
    repository.write("evals.py", FILE.replace('suffix = ""', 'suffix = "!"').replace("< 80", "< 99"))
    ran = repository.cli("run", "evals.py", "--baseline", "git:main", "--json")
    assert (ran.code, [run["cases"]["pass"] for run in ran.json["runs"]]) == (1, [10, 0])
    assert "`short` was edited" in " ".join(ran.json["comparisons"][0]["findings"])


def test_a_script_compares_itself_with_its_old_version(repository):
    repository.write("helpdesk.py", AGENTS + "old = new")
    result = json.loads(subprocess.run([sys.executable, "evals.py"], capture_output=True, check=True).stdout)
    assert (result["verdict"], [run["cases"]["pass"] for run in result["runs"]]) == ("regressed", [10, 2])
    assert "edited" not in " ".join(result["comparisons"][0]["findings"])


def test_an_eval_made_in_a_function_has_no_git_baseline(repository):
    with pytest.raises(ms.MarkschemeError, match="top level of a Python file"):
        ms.run(echo(CASES), baseline="git:main")
