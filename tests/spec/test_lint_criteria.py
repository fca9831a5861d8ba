from pathlib import Path

import pytest
from spec_kit import GRADED, JUDGE, jsonl, suite_of, write

from markscheme.spec.lint import lint_suite


def lint(folder, rows, rest=JUDGE):
    write(folder / "c.jsonl", jsonl({"id": f"c{n}", "input": "x"} | row for n, row in enumerate(rows, 1)))
    return lint_suite(suite_of(folder, "cases: c.jsonl\n" + rest))


FAULTY = {
    "needs-question": [
        "The answer says that this article recommends sandboxing.",
        "The answer agrees with the above.",
        "The answer addresses the user's question.",
        "The answer matches the reference answer.",
        "The answer gives the 3 causes according to the passage.",
        "答案必须说明该文把缓存列为风险。",
        "答案给出上述期限。",
        "答案比较两篇文章的结论。",
        "答案说明三者的区别。",
        "答案与原文一致。",
    ],
    "other-criterion": [
        "The answer satisfies R7.",
        "The answer gives a source for the date in X1.",
        "The answer gives 2 reasons, as in the previous criterion.",
        "答案没有违反 X2。",
        "答案为 X1 中的期限给出出处。",
        "答案给出与上一条判据相同的期限。",
    ],
    "question-preamble": [
        "When the user asks about refunds, the answer says 30 days.",
        "If asked for a price, the answer says $5.",
        "If the question is about billing, the answer links to the invoice page.",
        "当用户询问退货时，答案说明期限是 7 天。",
        "如果问题是关于发票的，答案给出邮箱。",
    ],
    "several-judgments": [
        "The answer gives the 30-day limit and apologises for the delay.",
        "The answer names the tense and gives an example sentence.",
        "The answer must name the tense and must not exceed the budget.",
        "The answer says that refunds take 5 days, and also offers a voucher.",
        "The answer gives the price. It also mentions the warranty.",
        "答案说明期限是 7 天，并且给出客服电话。",
        "答案说明期限是 7 天；同时向用户道歉，还要提供链接。",
    ],
    "no-boundary": [
        "The answer is helpful.",
        "The answer handles the complaint appropriately.",
        "The answer explains the refund policy.",
        "答案内容合理。",
        "答案必须介绍退货政策。",
    ],
    "use-a-check": [
        "The answer is valid JSON.",
        "The answer must be under 100 words.",
        'The answer contains the word "refund".',
        "The answer is exactly 42.",
        "The answer starts with `Dear`.",
        "The answer is not cut off.",
        "The agent calls the search tool.",
        "Every cited id exists.",
        "答案是合法的 JSON。",
        "答案不超过 100 字。",
        "答案没有被截断。",
    ],
}
SOUND = [
    "The answer names the tense to use. Only saying that the verb is wrong does not count.",
    "If the answer claims to list every change, it must include the move to Postgres.",
    "If the answer gives a dose and names a drug, it must say to ask a doctor.",
    "If the answer recommends a restart, it must explain the risk.",
    "The answer says that opened headphones cannot be returned.",
    "The answer says that the tool reads the files and lists their sizes.",
    "The answer explains that the result is correct.",
    "The answer mentions Paris.",
    "The answer tells the user that it was cut off.",
    "The answer says that the config file must be valid JSON.",
    "The answer says that abstracts are limited to 200 words.",
    "The answer says that the article is missing before the noun.",
    "The answer says that the question mark is misplaced.",
    "The answer reports the F1 score of DeepSeek R1 on the X1 Carbon.",
    "The answer names Lyon, Nice and Lille; missing any of the above does not count.",
    'The answer tells the customer to reply "see the above" and nothing else.',
    'For the article "Sandboxes", the answer says that this article ranks plug-ins as a risk.',
    "The answer is helpful: it gives a next step. Only restating the question does not count.",
    "The answer gives the terms and conditions of the 2024 plan.",
    "The answer tells the user to open Settings and give the app permission.",
    "The answer names both the United States and Canada.",
    "The answer says that there are 50 cities and states in the list.",
    "The answer gives a price of $5. The answer does not need to name the currency.",
    "如果答案声称列出了全部改动，则必须包含“数据库迁移”。",
    "针对《沙箱设计》中插件的定位，答案说明该文把插件归为外部来源，并与网页搜索并列；没有说明类别，不算满足。",
    "答案说明第三者责任险不赔本车损失。",
    "答案说明应该文明驾驶。",
    "答案说明可以从回收站还原文件。",
    "答案说明 TCP 和 UDP 两者都属于传输层。",
    "答案明确告知用户内容不完整。",
    "答案提到耳机拆封后不能退货。",
    "答案说明退款会原路返还，并且不收手续费。",
]


@pytest.mark.parametrize(("rule", "text"), [(rule, text) for rule, texts in FAULTY.items() for text in texts])
def test_a_faulty_rule_gets_the_one_finding_that_it_deserves(tmp_path, rule, text):
    findings = lint(tmp_path, [{"must": [text], "must_not": "The answer mocks the learner."}])
    assert [(finding.grader, finding.rule) for finding in findings] == [("R1", rule)]


@pytest.mark.parametrize("text", SOUND)
def test_a_well_written_rule_gets_no_advice(tmp_path, text):
    others = {"must_not": "The answer gives a dose and recommends no doctor.", "states": "The film is good."}
    assert lint(tmp_path, [{"must": ["The answer says 5.", text], **others}]) == []


def test_the_sample_table_gets_advice_only_on_its_ban(tmp_path):
    write(tmp_path / "c.md", (Path(__file__).parent / "criteria-table.md").read_bytes())
    findings = lint_suite(suite_of(tmp_path, "cases: c.md\n" + JUDGE))
    assert [(finding.grader, finding.rule) for finding in findings] == [("X2", "double-negative")]


def test_a_finding_has_a_place_and_a_fix_and_shared_rules_are_reported_once(tmp_path):
    rest = JUDGE + "graders:\n  good:\n    must: The answer is good.\n"
    shared, own = lint(tmp_path, [{}, {"must": "The answer is valid JSON."}, {}], rest)
    assert (Path(shared.where).name, shared.case, shared.grader) == ("markscheme.yaml:4", None, "good")
    assert (Path(own.where).name, own.case, own.grader) == ("c.jsonl:2", "c2", "R1")
    assert "“good”" in shared.message
    assert "{check: json_schema}" in own.fix


def test_a_rule_is_a_duplicate_only_among_those_that_grade_one_answer(tmp_path):
    rest = JUDGE + "graders: {all: {must: The answer says 1.}}"
    rows = [
        {"must": ["The answer says 2.", "the  answer says 2"]},
        {"must": "The answer says 2."},
        {"must_not": "The answer says 1."},
    ]
    twice, opposed = lint(tmp_path, rows, rest)
    assert (twice.case, twice.grader, twice.rule) == ("c1", "R2", "duplicate")
    assert (opposed.case, opposed.rule) == ("c3", "duplicate")
    assert "one is required and the other forbidden" in opposed.message


def test_rules_that_no_model_judges_are_not_held_to_what_a_judge_sees(tmp_path):
    graders = {
        "R1": {"must": "The answer is not cut off.", "by": {"check": "completeness"}},
        "R2": {"must": "The answer addresses the question well.", "by": "human"},
    }
    assert lint(tmp_path, [{"graders": graders}]) == []


@pytest.mark.parametrize(
    ("rows", "rules"),
    [
        ([{"expected": False}] * 3, ["same-outcome"]),
        ([{"must": "The answer declines to give a dose."}] * 3, ["same-outcome"]),
        ([{"expected": "no"}, {"expected": "no"}, {"expected": "yes"}], []),
        ([{"expected": "no"}], []),
        ([{}, {}, {}], []),
    ],
)
def test_a_suite_that_one_fixed_answer_would_pass_is_warned_of(tmp_path, rows, rules):
    assert [finding.rule for finding in lint(tmp_path, rows, GRADED)] == rules
