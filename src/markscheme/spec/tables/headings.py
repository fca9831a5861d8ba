"""The headings that people give to the columns of a table, whatever its format."""

import re

CASE_HEADINGS = {
    "id": ("编号", "用例", "case", "case_id", "#", "no.", "序号"),
    "input": ("输入", "问题", "question", "prompt"),
    "tags": ("类型", "标签", "分类", "type", "category", "tag"),
    "criteria": ("金标准", "判据", "gold_standard", "gold", "mark_scheme", "rules"),
    "expected": ("期望", "预期"),
    "notes": ("备注", "note", "remarks"),
}
_NOTE = re.compile(r"(?<=.)[(（\[【][^()（）\[\]【】]*[)）\]】]$")


def heading(cell: str) -> str:
    """`Must Not ` is `must_not`."""
    return re.sub(r"[\s-]+", "_", cell.replace("\ufeff", "").strip().casefold())


def without_note(cell: str) -> str:
    """`**金标准**（必选 / 边界）` is `金标准`."""
    return _NOTE.sub("", heading(cell).strip("*`")).strip("_*`")


def is_criteria(cell: str) -> bool:
    return without_note(cell) in ("criteria", *CASE_HEADINGS["criteria"])
