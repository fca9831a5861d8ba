import random

import pytest

from markscheme.core.templates import TemplateError, Undefined, evaluate, literal, names_in, paths_needed, render

ENDRAW = [
    f"{{%{left}{before}endraw{after}{right}%}}"
    for left in ("", "-", "+")
    for right in ("", "-", "+")
    for before in ("", " ", "\n\t ", "\u3000")
    for after in ("", " ", "\r\n")
]
PIECES = [
    *"{}%#-+ \n\r\t\\'\"<&好😀\x00\x0b\x85\u2028",
    "{{",
    "}}",
    "{%",
    "%}",
    "{#",
    "#}",
    "end",
    "raw",
    "{% raw %}",
    "{{ 1/0 }}",
]


def texts(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        yield "".join(rng.choice(ENDRAW if rng.random() < 0.1 else PIECES) for _ in range(rng.randrange(12)))


def test_any_text_made_literal_renders_back_exactly():
    for text in [*(f" {tag} {{{{ 1/0 }}}}\n" for tag in ENDRAW), *texts(1, 600)]:
        assert render(literal(text), {}) == text
        assert render(f" \n{literal(text)}\n {{{{ x }}}}", {"x": "live"}) == f" \n{text}\n live"


def test_any_value_is_rendered_once_and_never_as_a_template():
    for text in texts(2, 1500):
        assert render("<{{ a }}|{{ b.c[0] }}>\n", {"a": text, "b": {"c": [text]}}) == f"<{text}|{text}>\n"
        assert evaluate("b.c", {"b": {"c": text}}) == text


def test_any_source_renders_or_raises_a_template_error():
    rng = random.Random(3)
    pieces = [*"()[].|~*/-,", "a", "b", "1", "'x'", " if ", " in ", "length", "}}{{", "range", "**", "none"]
    rendered = 0
    for _ in range(3000):
        source = "{{" + "".join(rng.choices(pieces, k=rng.randint(1, 5))) + "}}"
        try:
            rendered += isinstance(render(source, {"a": {"b": [1]}}), str)
        except TemplateError as error:
            assert str(error), source
    assert 100 < rendered < 2900


def test_values_that_are_not_text_are_written_as_json():
    values = {"a": {"名": [True, None]}, "items": {"items": 1}}
    assert render("{{ a }} {{ a | tojson }} {{ items.items }} {{ a.keys() }}", values) == (
        '{"名": [true, null]} {"名": [true, null]} 1 ["名"]'
    )


@pytest.mark.parametrize(
    "expression", ["nope", "a.nope", "a.items", "a['keys']", "[a.nope]", "{'k': nope}", "[a] | map(attribute='x')"]
)
def test_whatever_is_undefined_raises(expression):
    with pytest.raises(Undefined):
        evaluate(expression, {"a": {}})
    with pytest.raises(Undefined):
        render("{{ " + expression + " }}", {"a": {}})


@pytest.mark.parametrize(
    "source",
    [
        "{{ a.__class__ }}",
        "{{ range.__globals__ }}",
        "{{ '{0.__class__}'.format(a) }}",
        "{{ a.append(2) }}",
        "{{ env.HOME }}",
        "{% include 'markscheme.yaml' %}",
        "{{ 'x' * 10**9 }}",
        "{{ 'x' * 1000000000 }}",
        "{{ 9 ** 9999 }}",
        "{{ 'x' | center(1000000000) }}",
        "{% for i in range(2000) %}{% for j in range(2000) %}{% endfor %}{% endfor %}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
    ],
)
def test_a_template_cannot_reach_out_change_its_data_or_run_away(source):
    values = {"a": [1]}
    with pytest.raises(TemplateError):
        render(source, values)
    assert values == {"a": [1]}


def test_only_values_are_escaped():
    assert render("<{{ a }}>{% for x in b %}<{{ x }}{% endfor %}", {"a": "<", "b": ["<"]}, lambda text: "!") == "<!><!"


def test_the_names_and_paths_that_are_read_are_known_without_rendering():
    assert names_in("{% for x in a %}{{ x }}{{ b.c }}{{ range(2) }}{% endfor %}{# {{ d }} #}") == {"a", "b"}
    assert paths_needed("a.b[0] ~ c['d'].lower() ~ e[f] ~ (g.h | default(1))") == (
        ("a", "b", 0),
        ("c", "d"),
        ("e",),
        ("f",),
    )
