"""The `local:` judge, on the real model."""

import pytest

import markscheme

pytestmark = pytest.mark.local
JUDGE = "local:cross-encoder/nli-deberta-v3-base"


def test_a_fact_is_found_at_the_end_of_a_long_answer_and_at_the_start_of_a_paragraph(folder):
    filler = " ".join(f"Shelf {n} of the store room holds a number of tins, boxes and jars of paint" for n in range(50))
    answers = {
        "long": f"{filler}. The museum opens at nine.",
        "first": "The museum opens at nine. A ticket lasts seven days.",
        "wrong": "The museum opens at noon.",
        "empty": "",
    }
    cases = [{"id": id, "input": "", "states": "The museum opens at nine."} for id in answers]
    cases.append({"id": "wordy", "input": "", "states": filler})
    folder.eval(cases, variants={"main": folder.recorded("main", answers | {"wordy": "Yes."})}, judge=JUDGE)
    markscheme.run()
    found = {id: line["judgments"]["F1"] for id, line in folder.lines("main").items()}
    assert {id: item["problem"] or item["verdict"] for id, item in found.items()} == {
        "long": "satisfied",
        "first": "satisfied",
        "wrong": "unsatisfied",
        "empty": "unsatisfied",
        "wordy": "claim_too_long",
    }
    assert found["long"]["detail"]["windows"] > 1
    assert found["wrong"]["detail"]["probability"] < 0.5 < found["long"]["detail"]["probability"]


def test_a_model_that_cannot_be_loaded_stops_the_run_with_the_cause(folder):
    (folder.path / "empty").mkdir()
    cases = [{"id": "c", "input": "", "states": "It is so."}]
    folder.eval(cases, variants={"main": folder.recorded("main", {"c": "It is."})}, judge="local:./empty")
    ran = folder.cli("run")
    assert (ran.code, "`./empty` could not be run" in ran.out) == (3, True)


def test_on_realsumm_it_finds_the_worse_system_and_agrees_with_the_crowd(folder, public_data):
    from benchmarks.local_judge import on_realsumm

    result, agreement = on_realsumm(folder.path, public_data("realsumm.jsonl"))
    assert (result.verdict, result.comparisons[0].metrics["criteria_met"].regressed) == ("regressed", True)
    assert agreement.labels >= 500
    assert agreement.statistics["kappa"].value >= 0.6
