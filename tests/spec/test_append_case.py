import pytest
from spec_kit import GRADED, JUDGE, config_of, refusal, write

from markscheme.spec.append import append_cases
from markscheme.spec.suite import load_suite
from markscheme.spec.writing import changing_files

OLD = '{ "input":"旧",   "id":"a" }'
NEW = '{"id": "b", "input": "新\\n行"}'
DATA = {"id": "b", "input": "新\n行"}


def append_case(settings, data):
    with changing_files() as changes:
        (case,) = append_cases(changes, settings, [data])
    return case, settings.root / settings.cases.file


def config(folder, settings="", rest=GRADED):
    return config_of(folder, f"cases: {{file: c.jsonl, {settings}}}\n{rest}")


@pytest.mark.parametrize(
    ("before", "added"),
    [
        (OLD + "\n", NEW + "\n"),
        (OLD, "\n" + NEW + "\n"),
        ("\ufeff" + OLD + "\r\n\r\n", NEW + "\r\n"),
        ("\r\n" + OLD, "\r\n" + NEW + "\r\n"),
        ("", NEW + "\n"),
        ("\ufeff", NEW + "\n"),
    ],
)
def test_one_line_is_added_and_no_other_byte_changes(tmp_path, before, added):
    write(tmp_path / "c.jsonl", before)
    case, path = append_case(config(tmp_path), DATA)
    assert path.read_bytes() == (before + added).encode()
    assert list(load_suite(config(tmp_path)).cases())[-1] == case


@pytest.mark.parametrize(
    ("declared", "actual", "mark"),
    [
        ("gb18030", "gb18030", ""),
        ("utf-16", "utf-16-le", "\ufeff"),
        ("utf-16", "utf-16-be", "\ufeff"),
        ("utf-8-sig", "utf-8", "\ufeff"),
    ],
)
def test_the_line_is_in_the_files_encoding(tmp_path, declared, actual, mark):
    write(tmp_path / "c.jsonl", f"{mark}{OLD}\r\n".encode(actual))
    _, path = append_case(config(tmp_path, f"encoding: {declared}"), DATA)
    assert path.read_bytes() == f"{mark}{OLD}\r\n{NEW}\r\n".encode(actual)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_file_that_does_not_exist_is_made_and_holds_any_text(tmp_path, encoding):
    settings = config_of(tmp_path, f"cases: {{file: new/c.jsonl, encoding: {encoding}}}\n{GRADED}")
    for text in ("新", "\u2028\x00😀"):
        append_case(settings, {"input": text})
    assert [(case.id, case.input) for case in load_suite(settings).cases()] == [
        ("case-1", "新"),
        ("case-2", "\u2028\x00😀"),
    ]


def test_an_invented_id_is_unused_and_empty_options_are_left_out(tmp_path):
    write(tmp_path / "c.jsonl", '{"id": "case-2", "input": "x"}\n')
    _, path = append_case(config(tmp_path), {"id": None, "input": "y", "expected": 0, "tags": [], "must": []})
    assert path.read_text().splitlines()[1] == '{"id": "case-3", "input": "y", "expected": 0}'


def test_mapped_keys_are_written_under_the_files_names(tmp_path):
    settings = config(tmp_path, "columns: {id: key, input: question}")
    append_case(settings, {"id": "a", "input": "x"})
    _, path = append_case(settings, {"key": "b", "question": "y"})
    assert path.read_text() == '{"key": "a", "question": "x"}\n{"key": "b", "question": "y"}\n'


@pytest.mark.parametrize(
    ("data", "rest", "expected"),
    [
        ({"id": "a", "input": "x"}, GRADED, "The id `a` is already used at"),
        ({"id": "b"}, GRADED, "the case has no `input`"),
        (DATA, JUDGE, "nothing grades the case `b`"),
        (DATA | {"graders": {"g": {"check": "equal"}}}, GRADED, "Did you mean `equals`?"),
        (DATA | {"graders": {"g": {"judge_prompt": "{{ answer }}{{ nope }}"}}}, GRADED, "`nope` is not a known name"),
        (DATA | {"expected": float("nan")}, GRADED, "cannot be written as JSON"),
        (DATA, GRADED + 'variants: {v: {model: "openai:m", prompt: "{{ context }}"}}', "cannot be filled in"),
    ],
)
def test_a_case_that_a_run_would_refuse_is_not_written(tmp_path, data, rest, expected):
    before = '{"id": "a", "input": "x", "must": "y", "context": "z"}'
    path = write(tmp_path / "c.jsonl", before)
    assert expected in refusal(append_case, config(tmp_path, rest=rest), data)
    assert path.read_text() == before


@pytest.mark.parametrize(("cases", "place"), [("c.csv", "c.csv"), ("[{id: a, input: x}]", "the eval file itself")])
def test_only_a_jsonl_file_is_added_to(tmp_path, cases, place):
    message = refusal(append_case, config_of(tmp_path, f"cases: {cases}\n{GRADED}"), DATA)
    assert f"only to a .jsonl file, and these cases are in {place}" in message
