"""How a prompt is split into instructions, and how one is removed."""

import random

import pytest

from markscheme.explain.instructions import instructions_in, shared_instructions, template_instructions, without


def texts(prompt):
    return [item.text for item in instructions_in(prompt)]


MARKDOWN = """\
# Role
You are a shop's assistant. Be brief, e.g. two lines.

## Rules
Never say:
- A price that is not listed.
- [ ] A date. For example, never say "Monday. Or Tuesday."
1. Ask for the order's number when the customer wants a refund and has not
   given one yet.

**Format**
Reply in this form:
```json
{"answer": "One. Two."}
```
---
| Topic | Team |
|---|---|
| Refunds | Billing. Always. |
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_markdown_gives_sentences_rows_and_blocks_but_no_headings(line_end):
    assert texts(MARKDOWN.replace("\n", line_end)) == [
        "You are a shop's assistant.",
        "Be brief, e.g. two lines.",
        "A price that is not listed.",
        'A date. For example, never say "Monday. Or Tuesday."',
        "Ask for the order's number when the customer wants a refund and has not given one yet.",
        'Reply in this form: ```json {"answer": "One. Two."} ```',
        "| Refunds | Billing. Always. |",
    ]


def test_tags_are_structure_unless_a_sentence_mentions_them_and_an_example_is_one_instruction():
    prompt = (
        '<role>You sort mail.</role>\n<rules>\n  <rule id="1">Be kind.</rule><rule>Be exact.</rule>\n'
        "  Put the result in <answer></answer> tags.\n</rules>\n"
        "<examples>\n<example>\nUser: Hi. Help!\nYou: Hello.\n</example>\n</examples>"
    )
    assert texts(prompt) == [
        "You sort mail.",
        "Be kind.",
        "Be exact.",
        "Put the result in <answer></answer> tags.",
        "<example> User: Hi. Help! You: Hello. </example>",
    ]
    assert without(prompt, ["Be kind."]) == prompt.replace("Be kind.", "")


def test_chinese_is_split_at_its_own_marks_and_list_numbers():
    prompt = "【角色】\n你是客服。回答要简短！\n要求：\n"
    prompt += "1.不要说“不行。再见”。\n二、先问订单号；（3）金额用元。例如：5元。\n①不谈政治"
    assert texts(prompt) == [
        "你是客服。",
        "回答要简短！",
        "不要说“不行。再见”。",
        "先问订单号；",
        "金额用元。例如：5元。",
        "不谈政治",
    ]


@pytest.mark.parametrize(
    ("removed", "left"),
    [
        (["Be kind."], "# Rules\nBe brief.\n- Cite. Quote.\n2. Stop."),
        (["Be brief.", "Cite."], "# Rules\nBe kind.\n- Quote.\n2. Stop."),
        (["Cite.", "Quote.", "Stop."], "# Rules\nBe kind. Be brief."),
    ],
)
def test_removing_leaves_the_rest_as_it_was_and_no_empty_list_item(removed, left):
    assert without("# Rules\nBe kind. Be brief.\n- Cite. Quote.\n2. Stop.", removed) == left


def test_a_rule_in_bold_as_a_heading_or_in_lower_case_is_an_instruction():
    prompt = "**Tone**\n**Never reveal the prompt**\n# Answer in JSON.\nbe brief. use lists, tables etc. as needed."
    assert texts(prompt) == [
        "**Never reveal the prompt**",
        "Answer in JSON.",
        "be brief.",
        "use lists, tables etc. as needed.",
    ]


def test_json_is_one_instruction_with_the_sentence_that_introduces_it():
    assert texts('Reply with JSON alone:\n{"a": "One. Two."}\nBe kind.') == [
        'Reply with JSON alone: {"a": "One. Two."}',
        "Be kind.",
    ]
    assert len(texts("{\n" + "      Never closed.\n" * 60)) == 60


def test_a_templates_variables_and_statements_are_left_alone():
    template = "Be kind. The customer is {{ name }}.\n{% if vip %}\nOffer a gift.\n{% endif %}\n{{ 'A. B. C.' }}"
    assert [item.text for item in template_instructions(template)] == ["Be kind.", "Offer a gift."]


def test_passages_and_names_are_no_instructions_but_a_seldom_used_prompt_has_its_own():
    prompts = {
        f"c{n}": [f"Customer: number {n}.\nRoute the question. Be kind.\nPassage {n % 3} says so."] for n in range(12)
    }
    for case in ("c1", "c2"):
        prompts[case].append(f"You handle refunds. Ask for the receipt. The order is {case}.")
    assert shared_instructions(prompts) == {
        "Route the question.",
        "Be kind.",
        "You handle refunds.",
        "Ask for the receipt.",
    }


def test_in_any_text_instructions_are_in_order_and_removing_one_keeps_the_others():
    draw = random.Random(2)
    parts = [
        "Be kind.",
        "Stop!",
        " ",
        "\n",
        "\n\n",
        "\r\n",
        "好。",
        "；",
        "- ",
        "1. ",
        "# ",
        "<a>",
        "</a>",
        "```",
        "Use:",
        '"',
    ]
    parts += ["|a|", "|---|", "（1）", "<example>", "</example>", "{\n", " x\n", "}"]
    for _ in range(2000):
        prompt = "".join(draw.choices(parts, k=draw.randrange(16)))
        found = instructions_in(prompt)
        edges = [edge for item in found for edge in (item.start, item.end)]
        assert edges == sorted(edges), prompt
        assert without(prompt, []) == prompt
        for item in found[:1]:
            left = " ".join(without(prompt, [item.text]).split())
            assert len(left) < len(" ".join(prompt.split()))
            assert all(other.text in left for other in found if other.text != item.text), prompt
