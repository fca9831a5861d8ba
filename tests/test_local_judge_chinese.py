"""The `local:` judge on Chinese text, on the real models. The texts and their labels are model-written."""

import pytest

import markscheme
from markscheme.models.local import MULTILINGUAL

pytestmark = pytest.mark.local
ANSWER = "您好！博物馆每天上午九点开门，下午五点关门。周一闭馆。学生凭学生证可以买半价票。馆内不允许拍照。"
FACTS = {
    "博物馆上午九点开门。": "satisfied",
    "学生买票有优惠。": "satisfied",
    "博物馆星期一不开放。": "satisfied",
    "博物馆晚上十点关门。": "unsatisfied",
    "游客可以在馆内随意拍照。": "unsatisfied",
    "博物馆提供免费午餐。": "unsatisfied",
}


def run_with(folder, judge, answer=ANSWER, facts=FACTS):
    cases = [{"id": fact, "input": "", "states": fact} for fact in facts]
    folder.eval(cases, variants={"main": folder.recorded("main", dict.fromkeys(facts, answer))}, judge=judge)
    return markscheme.run().runs[0]


def test_the_multilingual_model_finds_chinese_facts_with_no_warning(folder):
    assert run_with(folder, f"local:{MULTILINGUAL}").notes == []
    assert {id: line["judgments"]["F1"]["verdict"] for id, line in folder.lines("main").items()} == FACTS


def test_the_english_model_warns_of_chinese_text_also_when_its_replies_are_reused(folder):
    assert run_with(folder, "local", "It opens at nine.", ["It opens at nine."]).notes == []
    for _ in range(2):
        (note,) = run_with(folder, "local").notes
        assert ("not trained on Chinese" in note, MULTILINGUAL in note) == (True, True)
    assert "not trained on Chinese" in folder.cli("run").out
