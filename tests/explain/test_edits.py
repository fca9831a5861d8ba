"""How the difference between two variants is split into edits."""

import random

import pytest

from markscheme.explain.edits import VariantEdits, pieces, sentences


def described(old, new):
    edits = VariantEdits(old, new)
    assert (edits.applied([]), edits.applied(range(len(edits.edits)))) == (old, new)
    return [edits.describe([at]) for at in range(len(edits.edits))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Be kind. Be brief!\n\nUse e.g. lists.", ["Be kind.", " Be brief!", "\n\nUse e.g. lists."]),
        ("1. Read it.\n2. Pay 3.5 euros.", ["1. Read it.", "\n2. Pay 3.5 euros."]),
        ("先读题。再回答！不要说“好。”然后停。", ["先读题。", "再回答！", "不要说“好。”然后停。"]),
        ("A.\n{% if x %}\nB. C.\n{% endif %}\nD.", ["A.", "\n{% if x %}\nB. C.\n{% endif %}", "\nD."]),
    ],
)
def test_a_text_is_split_into_sentences(text, expected):
    assert sentences(text) == expected


def test_each_sentence_the_model_and_each_parameter_is_an_edit():
    old = {"model": "openai:a", "system": "Be kind. Cite the policy.\n\nAnswer in English.", "params": {"seed": 1}}
    new = {
        "model": "openai:b",
        "base_url": "http://127.0.0.1:1",
        "system": "Be kind. Never refund. Cite the new policy.",
        "params": {"seed": 2, "temperature": 0},
    }
    assert described(old, new) == [
        "model: openai:a → openai:b; base_url: unset → http://127.0.0.1:1",
        'system: added "Never refund."',
        'system: changed "Cite the policy." to "Cite the new policy."',
        'system: removed "Answer in English."',
        "params.seed: 1 → 2",
        "params.temperature: unset → 0",
    ]


def test_a_moved_variable_is_one_edit_so_that_no_mixed_prompt_lacks_it():
    old = {"prompt": "Essay: {{input}}\nGrade it.\nBe fair."}
    new = {"prompt": "Grade it.\nBe fair.\nThe text follows: {{ input }}"}
    assert len(described(old, new)) == 1


def test_a_first_prompt_starts_from_the_default_one():
    assert described({}, {"prompt": "{{input}}\nBe brief."}) == ['prompt: added "Be brief."']


def test_the_pieces_of_any_two_texts_join_to_them_again():
    draw = random.Random(5)
    parts = ["Be kind.", "Be very kind.", " ", "\n", "\n\n", "\r\n", "好。", "{{x}}", "{% if a %}", "{% endif %}", "1."]
    for _ in range(500):
        old, new = ("".join(draw.choices(parts, k=draw.randrange(12))) for _ in range(2))
        found = pieces(old, new)
        assert ("".join(item.old for item in found), "".join(item.new for item in found)) == (old, new)
