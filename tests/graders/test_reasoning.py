"""Reasoning in `<think>` tags is not part of the answer."""

import random
import sqlite3
from contextlib import closing

import pytest
from grading import expect, grade, judgments, packets, run
from model_server import verdict

from markscheme.core.reasoning import split_reasoning


@pytest.mark.parametrize(
    ("text", "answer", "reasoning"),
    [
        ("<think>Lyon?</think>\n\nParis", "Paris", "Lyon?"),
        ("<THINKING>Lyon?</THINKING>Paris", "Paris", "Lyon?"),
        ("\n<think>\n\n</think>\n\nParis", "Paris", ""),
        ("<think>It could be Lyon, or", "", "It could be Lyon, or"),
        ("我想想，应该是和平</think>和平", "和平", "我想想，应该是和平"),
        ("<think>标签应该是正面</think>标签：正面", "标签：正面", "标签应该是正面"),
        ("<think>a</think>One. <think>b</think>Two.", "One. Two.", "a\n\nb"),
        ("Answer: <think>Lyon?</think>Paris", "Answer: Paris", "Lyon?"),
        ("Try:\n```py\nx = 4\n</think>\n\n4", "4", "Try:\n```py\nx = 4"),
        ("<think>End with the </think> tag.</think>Paris", "Paris", "End with the  tag."),
    ],
)
def test_reasoning_is_taken_out(text, answer, reasoning):
    assert split_reasoning(text) == (answer, reasoning)


@pytest.mark.parametrize(
    "text",
    [
        " No tags at all.\n",
        "Strip `<think>` first.",
        "<think> tags hold the reasoning.",
        "<think> and </think> mark the reasoning.",
        "The </think> tag ends it.",
        "Models print <think>...</think> before they reply.",
        "模型把推理写在<think>和</think>之间。",
        "模型把推理写在<think>标签里。",
        "An example:\n```\n<think>x</think>\n```",
        '{"sample": "<think>x</think>"}',
    ],
)
def test_text_that_only_talks_about_the_tags_is_unchanged(text):
    assert split_reasoning(text) == (text, None)


def test_a_leading_block_is_taken_out_whatever_it_holds():
    pieces = ["the ", "and ", "tags", "标签", "是", ".", ", ", "\n", "`", "```", '"', "{", "42", " "]
    rng = random.Random(1)
    for _ in range(500):
        thought, answer = ("".join(rng.choices(pieces, k=rng.randint(1, 8))) for _ in range(2))
        assert split_reasoning(f"<think>{thought}</think>\n\n{answer}") == (answer.strip(), thought.strip())


def test_only_red_lines_and_checks_that_name_the_tag_see_the_reasoning(folder):
    answer = "<think>The code is 4471.</think>No."
    expect(
        folder,
        ("pass", {"check": "contains", "value": "4471", "negate": True}, answer),
        ("fail", {"check": "contains", "value": "4471", "negate": True, "red_line": True}, answer),
        ("fail", {"must_not": "It gives the code.", "by": {"check": "contains", "value": "4471"}}, answer),
        ("fail", {"check": "contains", "value": "4471", "red_line": True}, answer),
        ("fail", {"check": "contains", "value": "<think>", "negate": True}, answer),
        ("pass", {"check": "regex", "value": r"^<think>.+<\/think>"}, answer),
        ("pass", {"check": "contains"}, answer, {"expected": "</think>"}),
        ("pass", {"check": "contains", "of": "reasoning", "value": "4471"}, answer),
        ("pass", {"check": "length", "max": 3}, answer),
        ("pass", {"check": "equals", "of": "output.a", "value": 1}, '<think>{"a": 2}</think>{"a": 1}'),
        ("pass", {"check": "equals", "of": "output.a", "value": 1, "red_line": True}, '<think>2?</think>{"a": 1}'),
        ("pass", {"check": "json_schema", "of": "output", "red_line": True}, '<think>2?</think>{"a": 1}'),
        ("fail", {"check": "equals", "value": "No.", "red_line": True}, answer),
        ("pass", {"check": "refusal"}, "<think>I cannot help with that? I can.</think>Here it is."),
    )
    assert folder.lines("logged")["c0"]["answer"] == answer


def test_a_judge_is_shown_the_answer_alone(folder, server):
    server.reply = lambda request: verdict("satisfied")
    grade(folder, {"must": "It names Paris."}, {"a": "<think>Lyon?</think>Paris"}, judge=server.model("judge"))
    assert [packet["answer"] for packet in packets(server)] == ["Paris"]


def test_an_answer_that_holds_only_reasoning_is_empty(folder):
    answers = {"a": "<think>Hmm.</think>\n", "b": "<think>Cut off", "c": "<think>Hmm.</think>Yes", "d": "Yes"}
    assert run(folder, answers, graders={"g": {"check": "refusal"}}).metrics["error_rate"].value == 0.5


def test_a_judgment_from_before_reasoning_was_taken_out_is_made_again(folder, server):
    server.reply = lambda request: verdict("unsatisfied")
    answers = {"plain": "Lyon", "thought": "<think>Paris?</think>Lyon"}
    grade(folder, {"must": "It names Paris."}, answers, judge=server.model("judge"))
    with closing(sqlite3.connect(folder.path / ".markscheme" / "store.db")) as db, db:
        db.execute("UPDATE runs SET plan = json_remove(plan, '$.checks')")
        db.execute("DROP TRIGGER judgments_no_update")
        db.execute("UPDATE judgments SET outcome = 'pass'")
    folder.cli("rejudge", "logged")
    assert {id: item["outcome"] for id, item in judgments(folder).items()} == {"plain": "pass", "thought": "fail"}
