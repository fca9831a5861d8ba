from pathlib import Path

import pytest
from spec_kit import JUDGE, cases_in, refusal

SAMPLE = (Path(__file__).parent / "criteria-table.md").read_text(encoding="utf-8")
HEADER = "| # | Input | Gold standard |\n|---|---|---|\n"
ROW = "| a | x | **R1**: One. |\n"


def graders(folder, cell):
    return cases_in(folder, "c.md", f"{HEADER}| a | x | {cell} |\n", rest=JUDGE)[0].graders


def test_the_chinese_table_gives_exact_rules(tmp_path):
    first, second = cases_in(tmp_path, "c.md", SAMPLE, rest=JUDGE)
    assert first.to_json() == {
        "id": "k1-001",
        "input": "《退货政策》允许退已拆封的耳机吗？",
        "tags": ["1 有没有"],
        "notes": "X2 备注：编号可以不连续。",
        "graders": {
            "R1": {"must": "答案明确说明已拆封的耳机不能退货；只说“视情况而定”，不算满足。"},
            "R2": {"must": "答案说明质量问题可在 30 天内换货。"},
            "X2": {"must_not": "答案不得给出下列以外的期限：\n- 7 天＝无理由退货；\n- 30 天＝质量问题换货。"},
        },
    }
    assert second.to_json() == {
        "id": "kf-001",
        "input": '"怎样列出所有日志文件？"',
        "tags": ["格式"],
        "graders": {"R1": {"must": "答案给出 `ls *.log | sort` 或等价命令。"}},
    }


def test_english_headings_give_the_same_cases(tmp_path):
    english = SAMPLE.replace("# | 类型 | 输入 | 金标准 | 备注", "ID | Type | **Question** | Gold standard | Notes")
    for chinese, word in {
        "必选": "Required",
        "边界": "Boundaries",
        "判定标准：": "Criterion: ",
        "判定动作：": "Action: ",
    }.items():
        english = english.replace(chinese, word)
    assert cases_in(tmp_path, "en.md", english) == cases_in(tmp_path, "zh.md", SAMPLE)


@pytest.mark.parametrize(
    "cell",
    [
        "**R1**: One.<br>**X1**: Two.",
        "**R1:** One.<BR/><br />**X1 title:** Two.",
        "R1: One.<br>Red lines:<br>X1 — Two.",
        "- **R1 a** - Rule: One.<br>**Never do this**<br>- **X1 b** – **Criterion:** Two.",
        "### Must<br>1. **R1** (a): One.<br>**Must not** (any one fails)<br>2. X1 b——判定动作：Two.",
        "**必选** · **R1 a**——判定标准：One.**边界** · **X1 b**——判定动作：Two.",
        "**R1 a**<br>Criterion: One.<br>【其他】<br>**X1 b**<br>Two.<br>**边界**",
    ],
)
def test_no_heading_or_label_leaks_into_a_rule(tmp_path, cell):
    assert graders(tmp_path, cell) == {"R1": {"must": "One."}, "X1": {"must_not": "Two."}}


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("Says that a receipt is **required**", None),
        ("Gives 2 * 3 * 4, `a<br>b` and C:\\temp &amp; _more_.", None),
        ("-5 is the result.", None),
        ("Refund rule: none.", None),
        ("Gives `a \\| b`.", "Gives `a | b`."),
        ("Names one of:<br>- a<br>- b<br>Only c does not count.", "Names one of:\n- a\n- b\nOnly c does not count."),
        ("Ends with:<br>**Thank you**", "Ends with:\n**Thank you**"),
    ],
)
def test_a_rules_text_is_exact(tmp_path, written, text):
    assert graders(tmp_path, f"- **R1 a** — Criterion: {written}<br>- **F1**: b") == {
        "R1": {"must": text or written},
        "F1": {"states": "b"},
    }


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Just words.", "“Just words.” cannot be read as a rule"),
        ("**R1**: One.<br>**Q2**: Two.", "cannot be read as a rule"),
        ("· **R1**: One.<br>· Two.", "cannot be read as a rule"),
        ("· **R1**: One of:<br>- a<br>· Two.", "cannot be read as a rule"),
        ("**R1**: One.<br>**边界**<br>Two.", "cannot be read as a rule"),
        ("**R1**: One.<br>**Other things**", "cannot be read as a rule"),
        ("**R1**: One. **R2**: Two.", "in the middle of another rule"),
        ("**R1**: One.<br>**R1**: Two.", "two rules are called R1"),
        ("**R1 title**——判定标准：", "the rule R1 has no text"),
        ("**Optional**<br>**R1**: One.", "would all be required"),
        ("**Required**", "the cell has no rule"),
        ("—", "nothing grades the case `a`"),
        ("**R1**: `a | b`", "the header has 3 cells, but this row has 4"),
    ],
)
def test_a_cell_that_cannot_be_read_is_an_error(tmp_path, cell, expected):
    message = refusal(graders, tmp_path, cell)
    assert "c.md:3: " in message
    assert expected in message


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (HEADER + ROW + "\n| b | y | z |\n", "c.md:5: this row is not part of a table"),
        (HEADER + ROW + "<!-- note -->\n| b | y | z |\n", "c.md:5: this row is not part of a table"),
        (HEADER + ROW + "| b | y |\n", "c.md:4: the header has 3 cells, but this row has 2"),
        (HEADER + ROW + "| | y | **R1**: One. |\n", "c.md:4: the `id` cell is empty"),
        (HEADER + ROW + "\n| # | Input |\n|---|\n| b | y |\n", "c.md:5: this row is not part of a table"),
        (HEADER + ROW + "\n| # | Ask | Want |\n|-|-|-|\n" + ROW, "c.md:5: there is no column `input`"),
        (HEADER + ROW + "\n| # | Inputs |\n|-|-|\n| b | y |\n", "c.md:5: there is no column `input`"),
        (HEADER + ROW + "\n```\n" + HEADER + ROW, "c.md:5: this block is never closed"),
        ("| a | b |\n|-|-|\n| 1 | 2 |\n", "c.md:1: there is no column `id`"),
        ("Only prose.\n", "has no table"),
    ],
)
def test_no_row_is_skipped(tmp_path, content, expected):
    assert expected in refusal(cases_in, tmp_path, "c.md", content)


def test_legends_examples_and_comments_are_not_cases(tmp_path):
    others = (
        f"| # | Meaning |\n|-|-|\n| R | must |\n\n```\n{HEADER}{ROW}```\n\n<!--\n{HEADER}{ROW}-->\n\nA | in prose.\n\n"
    )
    assert [case.id for case in cases_in(tmp_path, "c.md", others + HEADER + ROW)] == ["a"]


def test_ordinary_and_mapped_columns_work_as_in_any_table(tmp_path):
    content = 'Key | Ask | Type | expected | must\n-|-|-|-|-\n`007` | a<br>b | t | `{"n": 1}` | One.<br>Two.\n'
    (case,) = cases_in(tmp_path, "c.md", content, "columns: {id: key, input: ask, group: type}")
    assert (case.id, case.input, case.group, case.tags, case.expected) == ("007", "a\nb", "t", (), {"n": 1})
    assert case.graders == {"R1": {"must": "One."}, "R2": {"must": "Two."}}
