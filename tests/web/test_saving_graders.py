import json
import random
import re

import pytest

from markscheme.core.errors import MarkschemeError
from markscheme.spec.edit import Conflict, file_version, save_grader
from markscheme.spec.yaml_file import read_yaml

HEAD = 'cases: [{id: a, input: b}]\njudge: {model: "openai:m"}\n'
LAYOUTS = [
    "graders:\n  q:  # 1\n    # 2\n    rubric: Old.  # 3\n        # 4\n    steps:\n      - One. "
    " # 5\n      - Two.\n# 6\n",
    "graders:\n    q:\n        steps:\n        - One.\n        rubric: "
    "|  # 1\n            Old.\n\n    # 2\n    r: {rubric: R.}",
    "graders:\n  q: {rubric: Old., steps: [One.]}  # 1\nsamples: {n: 2}\n",
    "graders: {q: {\n  rubric: 'Old.',  # 1\n  steps: [One.,  # 2\n    Two.],\n}}\n",
    "graders:\n  r: &base {rubric: Old., steps: [One.]}\n  q: *base  # 1\n",
    "graders:\n  r: &base {rubric: Old., steps: [One.]}\n  q:\n    <<: *base  # 1\n",
    "graders:\n  q:\n    system_prompt:  # 1\n    rubric: |+\n      Old.\n\n\n",
    "graders:\n  r:\n    rubric: >\n      Folded\n      text.\n\n# 1\n",
    "graders:  # 1\n  # q: {rubric: Off.}  # 2\nsamples: {n: 2}\n",
    "graders: {}  # 1\n",
    "samples: {n: 2}  # 1",
]
PIECES = [
    *"\n\n\n   \t\r:#-'\"\\{}[],|>&*!%@`?\x00\x85\xa0\u2028\ufeff",
    "word",
    "1.10",
    "true",
    "null",
    "---",
    "语气",
    "😀",
]


def saved(folder, text, changes, name="q"):
    file = folder.path / "markscheme.yaml"
    file.write_bytes(text.encode())
    save_grader(file, file_version(file), name, changes)
    return file.read_bytes().decode()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_text_reads_back_exactly_and_every_comment_stays(folder, layout):
    rng, file = random.Random(layout), folder.path / "markscheme.yaml"
    for _ in range(20):
        mark, newline = rng.choice(["", "\ufeff"]), rng.choice(["\n", "\r\n"])
        texts = ["".join(rng.choices(PIECES, k=rng.randint(0, 8))) for _ in range(3)]
        changes = {"system_prompt": texts[0], "rubric": f"A{texts[1]}", "steps": rng.choice([None, [f"{texts[2]}z"]])}
        file.write_bytes((text := mark + (HEAD + layout).replace("\n", newline)).encode())
        before = read_yaml(file).value
        after = saved(folder, text, changes)
        meant = {key: value for key, value in changes.items() if value is not None}
        assert read_yaml(file).value == before | {"graders": (before.get("graders") or {}) | {"q": meant}}
        assert after.startswith(mark + HEAD.replace("\n", newline))
        assert set(re.findall(r"\r?\n", after)) == {newline}
        assert all(comment in after for comment in re.findall(r"# \d", layout)), after


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("    rubric: Old.  # why\n", {"rubric": "One.\nTwo.\n"}, "    rubric: |  # why\n      One.\n      Two.\n"),
        ("    rubric: Old.\n    pass_at: 3\n    steps: [A]\n", {"pass_at": None}, "    rubric: Old.\n    steps: [A]\n"),
        ("    {rubric: Old., pass_at: 3}\n", {"pass_at": None}, "    {rubric: Old.}\n"),
        (
            "    rubric: R\n    scale:\n      1: 'Bad.'  # rare\n      2: Good.\n",
            {"scale": {"1": "Bad.", "2": "Fair.", "3": "Good."}},
            "    rubric: R\n    scale:\n      1: 'Bad.'  # rare\n      2: Fair.\n      3: Good.\n",
        ),
    ],
)
def test_only_what_changed_is_written(folder, before, changes, after):
    head = HEAD + "graders:\n  q:\n"
    assert saved(folder, head + before, changes) == head + after


def test_a_json_file_stays_json(folder):
    data = {"cases": [{"id": "a", "input": "b"}], "judge": "openai:m", "graders": {"q": {"rubric": "Old."}}}
    text = saved(folder, json.dumps(data, indent=1), {"rubric": "New", "pass_at": 2})
    assert json.loads(text)["graders"] == {"q": {"rubric": "New", "pass_at": 2}}


@pytest.mark.parametrize("name", ["<<", "123", "null", "a: b", "file"])
def test_any_name_is_saved_as_that_name(folder, name):
    saved(folder, HEAD + "graders:\n  q: {rubric: Q}\n", {"rubric": "New."}, name)
    assert list(read_yaml(folder.path / "markscheme.yaml").value["graders"]) == ["q", name]


def test_an_edit_that_an_alias_would_carry_into_another_grader_is_refused(folder):
    text = HEAD + "graders:\n  q: &base {rubric: Old.}\n  r: *base\n"
    with pytest.raises(MarkschemeError, match=r"markscheme.yaml:4: .*anchor"):
        saved(folder, text, {"rubric": "New."})
    assert (folder.path / "markscheme.yaml").read_text() == text


def test_an_empty_file_is_refused_in_words(folder):
    with pytest.raises(MarkschemeError, match="an eval file is a mapping"):
        saved(folder, "", {"rubric": "New."})


def test_a_link_stays_a_link_and_a_stale_version_is_refused(folder):
    real, link = folder.write("real.yaml", HEAD), folder.path / "markscheme.yaml"
    real.chmod(0o640)
    link.symlink_to(real)
    save_grader(link, version := file_version(link), "q", {"rubric": "New."})
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    with pytest.raises(Conflict):
        save_grader(link, version, "q", {"rubric": "Newer."})
    assert real.read_text() == HEAD + "graders:\n  q:\n    rubric: New.\n"
    assert sorted(file.name for file in folder.path.iterdir()) == ["markscheme.yaml", "real.yaml"]
