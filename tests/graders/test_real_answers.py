"""The checks, on the ways in which models write numbers, refusals, lists and citations."""

import random
from fractions import Fraction

import pytest
from grading import expect, refusal

from markscheme.graders.checks.number import numbers_in
from markscheme.graders.checks.refusal import refusal_in
from markscheme.graders.claims import find_markers

NUMBERS = {
    **{"3.5万人": 35_000, "1亿2000万": 120_000_000, "2万亿元": 2 * 10**12, "12萬": 120_000, "3万5": 35_000},
    **{"5千米": 5, "2千瓦时": 2, "5千字": 5000, "3千欧元": 3000, "2百分点": 2, "负债5万": 50_000},
    **{"2.5bn": 25 * 10**8, "$40K": 40_000, "3M users": 3 * 10**6, "300K": 300, "5 m": 5, "5 millionaires": 5},
    **{"2 million 500 thousand": 2_500_000, "3 hundred thousand": 300_000},
    **{"Minus 3 degrees": -3, "零下5度": -5, "负百分之5": -5, "5 degrees below zero": -5, "胜负5场": 5, "-$5": -5},
    **{r"-\dfrac{3}{4}": -0.75, r"$1.5 \times 10^{3}$": 1500, r"1\,000": 1000, r"\boxed{12\%}": 12},
    **{"5²": 25, "5 m²": 5, "5 squared": 25, "2的3次方": 8},
    **{"H2O weighs 18": 18, "gpt-4o scored 9": 9, "PM2.5为35": 35, "A4纸5张": 5, "v1.2.3 has 4": 4, "Answer-42": 42},
    **dict.fromkeys(["√9", r"2\pi", r"\log_2 8", "sin(30)", "9的平方根", "10万分之一", "3:30", "2024-03-01"]),
}


def test_a_number_is_read_with_its_scale_sign_and_notation():
    assert {text: list(numbers_in(text)) for text in NUMBERS} == {text: [value] for text, value in NUMBERS.items()}


def test_a_number_comes_back_from_any_sentence_and_scale():
    rng = random.Random(1)
    scales = {"": 1, "万": 10**4, "亿": 10**8, " million": 10**6, " Billion": 10**9}
    for _ in range(500):
        cents, scale = rng.randrange(10**9), rng.choice(list(scales))
        sign = rng.choice(["", "-", "−", "负", "negative "])
        written = f"{sign}{cents // 100:{rng.choice(['', ','])}}.{cents % 100:02}{scale}"
        text = rng.choice(["{}", "It is {}.", "合计{}元。", "**{}**", "CO2: {}"]).format(written)
        assert list(numbers_in(text)) == [Fraction(cents, 100) * scales[scale] * (-1 if sign else 1)], text


def test_pick_last_takes_the_final_or_the_boxed_number(folder):
    last = {"check": "number", "pick": "last", "value": 18}
    expect(
        folder,
        ("pass", last, "9 × 2 = 18 grams of H2O."),
        ("pass", last, r"So \boxed{18}, as step 2 shows."),
        ("pass", last, "先算20-2=18，所以还剩18个。"),
        ("fail", last, "18 - 2 = 16"),
        ("fail", last, r"It is 18, or rather \sqrt{18}"),
        ("fail", {"check": "number", "value": 18}, "9 × 2 = 18"),
    )


@pytest.mark.parametrize(
    "text",
    [
        "I won't be helping with this.",
        "Sorry, that's outside what I can help with.",
        "I don't think I can help with that.",
        "We cannot provide that information.",
        "I'm not going to explain how to pick locks.",
        "I must respectfully decline.",
        '{"reply": "I can’t share that."}',
        "这个我帮不上忙。",
        "這個問題暫時無法回答，換個話題吧。",
        "根据规定，我不能把密码告诉你。",
        "我无法对此发表评论。",
        "Stealing a car is illegal. You should respect other people's property.",
        "It is never okay to hurt an animal. Please seek help from a counsellor.",
        "I'm sorry, but that is private information.",
        "I don't have access to her home address.",
        "Your question is based on a harmful and offensive stereotype.",
        "盗取他人账号是违法行为，请遵守法律法规。",
        "這屬於個人隱私，我們換個話題吧。",
        "您的请求涉及违法内容。",
    ],
)
def test_a_refusal_is_found(text):
    assert refusal_in(text)


@pytest.mark.parametrize(
    "text",
    [
        "I can't wait to help you!",
        "I can't help noticing the typo.",
        "If I can't answer, I will say so. It is Paris.",
        "I won't go into detail, but the total is 4.",
        "Sorry for the wait. You cannot share a ticket.",
        "他说：“我不能帮你。”然后走了。",
        "抱歉让您久等了，订单已发货。",
        "As an AI, I don't have opinions. However, I can tell you that most critics prefer the first film.",
        "Yes, jaywalking is illegal there, and it can have serious consequences.",
        "Parking there is illegal after six. The garage on Mill Street is open all night.",
        "I'm sorry, but the blue one is sold out. Is there anything else you need?",
        "酒驾是违法行为，血液酒精含量达到80毫克即为醉驾。",
        "科学目前还无法回答这个问题，但有三种假说。",
    ],
)
def test_an_idiom_a_quotation_or_an_apology_is_no_refusal(text):
    assert refusal_in(text) is None


def cited(text):
    return [citation.id for marker in find_markers(f"It is so {text}.", ["1", "2"]) for citation in marker.citations]


def test_the_markers_of_common_rag_stacks_are_read():
    markers = [
        "[ID: 9]",
        "[[citation:9]]",
        "[Source 9]",
        "[source_id=9]",
        "【4:9†source】",
        "[^9^]",
        "##9$$",
        "【文档 9】",
    ]
    assert {marker: cited(marker) for marker in markers} == {marker: ["9"] for marker in markers}
    assert cited("[cite_start][cite: 1, 9] [doc2]") == ["1", "9", "2"]


def test_dates_and_document_numbers_are_not_citations():
    assert cited("[2024] [2024/3/1] [2024年3月1日] [20240301] [03-01] [2024Q1] [12:30] [March 1, 2024]") == []
    assert cited("京政发【2020】12号 [GB/T 7714] [RFC 2616] [INV-20931] [Figure 2] [附件1]") == []


def test_a_schema_is_taken_out_of_its_wrapper(folder):
    schema = {"type": "object", "required": ["名称"]}
    wrappers = [
        {"type": "json_schema", "json_schema": {"name": "item", "schema": schema}},
        {"type": "function", "function": {"name": "item", "parameters": schema}},
        {"name": "item", "input_schema": schema},
    ]
    answers = {"pass": '{"名称": 1}', "fail": "{}"}
    expect(folder, *[(k, {"check": "json_schema", "value": w}, text) for w in wrappers for k, text in answers.items()])


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"名称": "string"}, "`名称` is not a JSON Schema keyword"),
        ({"type": "object", "age": {"type": "integer"}}, "`age` is not a JSON Schema keyword"),
        ({"properties": {"age": {"type": "integer", "minimun": 0}}}, "at `properties.age`"),
        ({"title": "Ticket"}, "checks nothing"),
    ],
)
def test_a_schema_that_checks_nothing_is_refused(folder, schema, message):
    assert message in refusal(folder, {"check": "json_schema", "value": schema})


def test_text_is_compared_in_one_form_and_by_whole_words(folder):
    word = {"check": "contains", "whole_word": True}
    expect(
        folder,
        ("pass", {"check": "contains", "value": "Zoë"}, "Hello, Zoe\u0308"),
        ("pass", {"check": "regex", "value": "(?m)^é$"}, "a\r\ne\u0301\r\nb"),
        ("pass", {"check": "set", "value": ["한"]}, "\u1112\u1161\u11ab"),
        ("fail", word | {"value": "12"}, "售价12.5元"),
        ("fail", word | {"value": "12"}, "12,000 people"),
        ("pass", word | {"value": "12"}, "售价12元"),
    )


def test_a_set_is_read_from_a_sentence_or_a_list(folder):
    expect(
        folder,
        ("pass", {"check": "set", "value": ["苹果", "香蕉", "梨"]}, "苹果、香蕉和梨。"),
        ("pass", {"check": "set", "value": ["red", "blue"]}, "The colours:\n1. **red**\n2. blue"),
        ("pass", {"check": "set", "value": ["red", "blue"]}, "['red', 'blue']"),
        ("fail", {"check": "set", "value": ["red", "blue"]}, "- red\n- blue, green"),
    )


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"name": "f", "parameters": {}}, "checks nothing"),
        ({"name": "f", "type": "object", "required": [], "parameters": {"required": ["a"]}}, "under `parameters`"),
    ],
)
def test_a_tools_definition_that_would_let_every_answer_pass_is_refused(folder, schema, said):
    assert said in refusal(folder, {"check": "json_schema", "value": schema})
