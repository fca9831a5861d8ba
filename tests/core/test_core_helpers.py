import hashlib
import json
import random

import pytest
from pydantic import Field

from markscheme.core.errors import suggest
from markscheme.core.jsontext import digest, dumps, load_fenced, loads
from markscheme.core.settings import Invalid, Prose, Settings
from markscheme.core.text import count_words, shorten


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('\n{"a": 1} ', {"a": 1}),
        ('```json\n{"a": "```"}\n```', {"a": "```"}),
        ("``` JSON\r\n[1]\r\n```\r\n", [1]),
        ("```json5\n[1]\n```", [1]),
        ('```json{"a": 1}```', {"a": 1}),
        ("```\ntrue\n```", True),
        ("```true```", True),
    ],
)
def test_json_is_read_bare_or_from_one_fence(text, value):
    assert load_fenced(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "",
        "NaN",
        "1e999",
        "[1] [2]",
        "[1,]",
        '"a\nb"',
        "```json\n[1]",
        "```\n1\n```\n```\n2\n```",
        "[" * 65 + "]" * 65,
        "[" * 10**5,
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_strict_json_is_a_value_error(text):
    with pytest.raises(ValueError):
        load_fenced(text)


def test_any_text_survives_being_written_as_utf_8_json():
    rng = random.Random(1)
    for _ in range(500):
        text = "".join(rng.choices('a好😀"\\\n\x00\u2028\ud800', k=6))
        assert loads(dumps([text]).encode().decode()) == [text]


def test_a_content_address_never_changes():
    canonical = json.dumps({"a": [1, "好"], "b": None}, separators=(",", ":")).encode()
    assert digest({"b": None, "a": [1, "好"]}) == hashlib.sha256(canonical).hexdigest()[:24]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", 0),
        ("— … !", 0),
        ("don't re-use 1,000.5", 3),
        ("我用GPT写作。", 5),
        ("nai\u0308ve", 1),
        ("안녕 하세요", 2),
        ("ア・イ", 2),
    ],
)
def test_words_are_counted_in_any_script(text, words):
    assert count_words(text) == words


def test_shortened_text_is_one_line_and_shows_that_it_was_cut():
    assert [shorten(text, 5) for text in ("a\n b", "abcde", "abcdef", "a" + " " * 30 + "b")] == [
        "a b",
        "abcde",
        "abcd…",
        "a…",
    ]


def test_a_suggestion_is_the_nearest_choice_or_all_of_them():
    assert suggest("Equal ", ["equals", "set"]) == "Did you mean `equals`?"
    assert suggest("zzz", ["equals", "set"]) == "Choose from: equals, set."


class Part(Settings):
    title: Prose
    size: int = Field(1, ge=1)


class Whole(Settings):
    parts: list[Part]


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"titel": "a"}, "top.parts.0.titel: unknown key `titel`. Did you mean `title`?"),
        ({}, "top.parts.0: the key `title` is missing."),
        ({"title": " "}, "top.parts.0.title: it must not be empty."),
        ({"title": "a", "size": 0}, "top.parts.0.size: it should be greater than or equal to 1, but is `0`."),
        ("a", "top.parts.0: it should be a mapping, such as {title: ...}, but is `a`."),
    ],
)
def test_a_wrong_setting_is_named_by_its_path(part, message):
    with pytest.raises(Invalid) as caught:
        Whole.read({"parts": [part]}, "top")
    assert str(caught.value) == message


def test_a_default_that_is_spelled_out_is_not_part_of_what_was_written():
    assert Part.read({"title": 7, "size": 1}).written() == {"title": "7"}
