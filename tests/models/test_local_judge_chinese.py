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


def test_another_english_model_is_known_by_its_vocabulary_also_when_its_replies_are_reused(folder):
    for _ in range(2):
        run_with(folder, "local:cross-encoder/nli-deberta-v3-small")
        assert {line["judgments"]["F1"]["problem"] for line in folder.lines("main").values()} == {
            "unsupported_language"
        }
