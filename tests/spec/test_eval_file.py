import pytest
from spec_kit import GRADED, config_of, refusal, suite_of, write

CASE = "cases:\n  - {id: a, input: x}\n"


@pytest.mark.parametrize(
    ("text", "line", "meant"),
    [
        (CASE + "varients: {}\n", 3, "variants"),
        (CASE + "gate:\n  confirm: true\n  tolerence: 0.1\n", 5, "tolerance"),
        (CASE + "graders:\n  g:\n    check: equals\n    ignorecase: true\n", 6, "ignore_case"),
        (CASE + "graders:\n  g:\n    musst: x\n", 5, "must"),
        (CASE + "variants:\n  v:\n    model: openai:m\n    promt: x\n", 6, "prompt"),
        ("cases:\n  file: c.csv\n  encodng: gbk\n", 3, "encoding"),
        ("cases:\n  - id: a\n    input: x\n    expeced: y\n" + GRADED, 4, "expected"),
        (CASE + GRADED + "gate:\n  metrics:\n    sane: {min: 1}\n", 8, "same"),
    ],
)
def test_an_unknown_key_gives_file_line_and_nearest_key(tmp_path, text, line, meant):
    message = refusal(suite_of, tmp_path, text)
    assert f"markscheme.yaml:{line}: " in message
    assert f"Did you mean `{meant}`?" in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ":1: an eval file is a mapping"),
        ("name: x\n", "the key `cases` is missing"),
        ("cases: []\n", "there are no cases"),
        (CASE, ":2: nothing grades the case `a`"),
        (CASE + "  - {id: a, input: y}\n" + GRADED, ":3: duplicate id `a`; it was first used at"),
        (CASE + "graders:\n  R1: {must: x}\n", ":4: graders.R1: it needs a judge"),
        (CASE + "graders:\n  pass_rate: {check: equals}\n", "already a metric called `pass_rate`"),
        (CASE + "name: a\nname: b\n", ":4: the key `name` is given twice"),
        (CASE + "task: {{ input }}\n", ":3: text that begins with `{{` must be in quotes"),
        (CASE + "gate:\n\tconfirm: true\n", "Indent with spaces"),
        ("cases:\n  - id:\xa0a\n    input: x\n", "look-alike"),
        (CASE + "task: !!python/name:os.system\n", ":3: the tag"),
        (CASE + "task: {file: absent.md}\n", "absent.md does not exist"),
        ("cases: cases.txt\n", "this kind of file is not read"),
        ('cases: "a\\0.csv"\n', "is not a file name"),
        ("cases: {file: c.csv, encoding: hex}\n", "`encoding: hex` is not a text encoding"),
    ],
)
def test_a_faulty_eval_file_is_explained(tmp_path, text, expected):
    assert expected in refusal(suite_of, tmp_path, text)


def test_a_missing_file_offers_the_one_beside_it(tmp_path):
    write(tmp_path / "cases.jsonl", "")
    assert "Did you mean cases.jsonl?" in refusal(suite_of, tmp_path, "cases: case.jsonl\n")


@pytest.mark.parametrize("typed", ["no", "on", "2024-01-05", "007", "12:30", "1_000", "0x1F", ".inf"])
def test_yaml_values_stay_as_typed(tmp_path, typed):
    text = f"cases:\n  - id: a\n    input: {typed}\n    expected: {typed}\n" + GRADED
    (case,) = suite_of(tmp_path, text).cases()
    assert (case.input, case.expected) == (typed, typed)


def test_ids_and_tags_are_text_but_expected_may_be_a_number(tmp_path):
    (case,) = suite_of(tmp_path, "cases:\n  - {id: 1.10, input: true, tags: [2.50], expected: 4}\n" + GRADED).cases()
    assert (case.id, case.input, case.tags, case.expected) == ("1.10", "true", ("2.50",), 4)


def test_null_is_no_group_and_no_tag(tmp_path):
    (case,) = suite_of(tmp_path, "cases:\n  - {id: a, input: x, group: null, tags: ~}\n" + GRADED).cases()
    assert (case.group, case.tags) == (None, ())


def test_long_text_comes_from_a_file_beside_the_eval(tmp_path):
    write(tmp_path / "task.md", "\ufeff批改\r\n作文")
    assert config_of(tmp_path, CASE + "task: {file: task.md}\n").task == "批改\n作文"


TAGGED = "cases:\n" + "".join(f"  - {{id: c{n}, input: x, tags: [{'odd' if n % 2 else 'even'}]}}\n" for n in range(6))


def test_tag_and_limit_select_cases_without_changing_the_revision(tmp_path):
    some = suite_of(tmp_path, TAGGED + GRADED, tags=["odd"], limit=2)
    assert some.selected == [1, 3]
    assert some.revision == suite_of(tmp_path, TAGGED + GRADED).revision


def test_an_unknown_tag_offers_the_nearest(tmp_path):
    assert "Did you mean `even`?" in refusal(suite_of, tmp_path, TAGGED + GRADED, tags=["evn"])


def test_a_prompt_that_a_case_cannot_fill_is_refused_before_any_call(tmp_path):
    config = config_of(tmp_path, CASE + GRADED + 'variants:\n  v: {model: "openai:m", prompt: "{{ context }}"}\n')
    message = refusal(suite_of, tmp_path, config.path.read_text(), variants=config.variants)
    assert ":2: the variant `v` cannot be filled in for the case `a`" in message


def test_cases_edited_after_they_were_checked_are_refused(tmp_path):
    write(tmp_path / "c.jsonl", '{"id": "a", "input": "x"}')
    suite = suite_of(tmp_path, "cases: c.jsonl\n" + GRADED)
    write(tmp_path / "c.jsonl", '{"id": "a", "input": "y"}')
    assert "changed while they were being read" in refusal(list, suite.cases())
