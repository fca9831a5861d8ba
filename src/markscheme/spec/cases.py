"""From a row to a case, with its own graders and the images and PDFs that it names by path."""

import base64
import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.cells import with_cell_texts
from markscheme.core.errors import MarkschemeError, nearest
from markscheme.core.jsontext import dumps
from markscheme.core.media import Part, map_media
from markscheme.core.plan import BUILT_IN
from markscheme.core.settings import Invalid
from markscheme.core.templates import TemplateError
from markscheme.core.text import listed
from markscheme.core.values import Case
from markscheme.graders import NamedGrader, make_grader
from markscheme.graders.base import ANSWER_NAMES, ATTEMPT_NAMES, CASE_NAMES
from markscheme.spec.config import Config
from markscheme.spec.field_use import (
    PROMPTFOO_FIELD,
    fields_read,
    list_fields,
    refuse_list_in_text,
    refuse_unread_assertions,
)
from markscheme.spec.files import reading
from markscheme.spec.includes import with_files
from markscheme.spec.row import CASES, Row, ShortRows, as_name, how_to_map
from markscheme.spec.tables.criteria_cell import has_named_rules, with_criteria
from markscheme.spec.tables.headings import CASE_HEADINGS, is_criteria, without_note

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_URL = re.compile(r"(?!file:)[a-z][a-z\d+.-]+:", re.IGNORECASE)


_CRITERIA = {"must": "R", "must_not": "X", "states": "F"}
_OTHER_NAMES = {
    "id": re.compile(r"id$|name|key|编号", re.IGNORECASE),
    "input": re.compile(r"question|prompt|query|text|message|问题|输入", re.IGNORECASE),
}
# Left as plain fields, these would let a case pass with its criteria unread.
_CRITERIA_NAMES = {
    **dict.fromkeys(
        ("criteria", "criterion", "判据", "金标准", "gold_standard", "mark_scheme", "必须", "must"), "must"
    ),
    **dict.fromkeys(("red_lines", "禁止", "红线", "must_not"), "must_not"),
}
_BULLET = re.compile(r"^(?:[-*•·]\s+|\d{1,2}[.)]\s+|\d{1,2}、)")


def with_media_files(value: Any, root: Path) -> Any:
    """Each path becomes a `data:` URL, so that an edit to the file is an edit to the case."""
    return map_media(value, lambda part: _loaded(part, root))


def _loaded(part: Part, root: Path) -> Part:
    kind = part["type"]
    key = "url" if kind == "image_url" else "file_data"
    settings = part[kind] if isinstance(part[kind], dict) else {key: part[kind]}
    name = settings.get(key)
    if not isinstance(name, str) or _URL.match(name) or "." not in name:  # base64 has no dot
        return part
    path = root / name.removeprefix("file://")
    suffix = path.suffix.lower()
    if suffix != ".pdf" and suffix not in _IMAGES:
        raise Invalid(("input",), f"{name} cannot be sent to a model. Use one of: {', '.join(_IMAGES)}, .pdf.")
    try:
        with reading(path), path.open("rb") as file:
            data = file.read(limits.MEDIA_BYTES + 1)
    except MarkschemeError as error:
        raise Invalid(("input",), str(error)) from None
    if len(data) > limits.MEDIA_BYTES:
        raise Invalid(("input",), f"{name} is over the limit of {limits.MEDIA_BYTES:,} bytes.")
    encoded = base64.b64encode(data).decode()
    rest = {name: item for name, item in settings.items() if name != key}
    if suffix == ".pdf":
        pdf = {"filename": path.name, **rest, "file_data": f"data:application/pdf;base64,{encoded}"}
        return {"type": "file", "file": pdf}
    return {"type": "image_url", "image_url": {**rest, "url": f"data:image/{_IMAGES[suffix]};base64,{encoded}"}}


def _applies(named: NamedGrader, case: Case) -> bool:
    try:
        return named.grader.applies_to(case)
    except TemplateError as error:
        raise Invalid((), f"the `when` of `{named.scope.name}` fails for the case `{case.id}`: {error}.") from None


def _use_of(grader: NamedGrader) -> tuple[set[str], list[tuple[str, str]]]:
    return fields_read(grader), list(list_fields([grader]))


class CaseReader:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._taken = {*config.graders, *config.measures, *BUILT_IN}
        settings = [
            item.written() for item in (*config.variants.values(), *(g.grader for g in config.graders.values()))
        ]
        settings += [config.conversation.written()] if config.conversation else []
        self._words_used = set(re.findall(r"\w+", json.dumps(settings, ensure_ascii=False).replace("\\n", " ")))
        # Suites repeat the same fields and, often, the same criteria.
        self._own_grader = lru_cache(4096)(self._make_grader)
        self._typo_for = lru_cache(4096)(self._find_typo)
        self._meaning_of = lru_cache(4096)(self._find_meaning)
        self._own_use = lru_cache(4096)(self._find_own_use)
        self.names_read = fields_read(
            [
                getattr(config, item.name)
                for item in dataclasses.fields(config)
                if item.name != "cases" and not item.name.startswith("kept_")
            ]
        )
        self._lists = list(list_fields(config.graders.values()))
        self._cell_texts: dict[str, Mapping[str, str]] = {}
        self.short_rows = ShortRows()

    def cases(self) -> Iterator[tuple[Case, Row]]:
        for row in self._config.case_rows():
            case = self.read(row)
            if row.cell_texts:
                self._cell_texts[case.id] = {self._meaning_of(key) or key: text for key, text in row.cell_texts.items()}
            yield self.as_typed(case), row

    def read(self, row: Row) -> Case:
        try:
            return self._case(self._by_our_keys(row.data) if row.in_table else row.data, row)
        except Invalid as invalid:
            raise row.error(invalid) from None

    def as_typed(self, case: Case) -> Case:
        """A case of this suite, also one read back from the store, with the text of cells such as `3.0`."""
        return with_cell_texts(case, self._cell_texts.get(case.id, {}))

    def case(self, data: dict[str, Any]) -> Case:
        return self._case(data, Row(data, ""))

    def _by_our_keys(self, data: dict[str, Any]) -> dict[str, Any]:
        meanings = {key: meaning for key in data if (meaning := self._meaning_of(key))}
        for key, meaning in meanings.items():
            if meaning == "expected" and meaning not in data:
                data = {meaning if name == key else name: value for name, value in data.items()}
        return with_criteria(
            data, [key for key in meanings if meanings[key] == "criteria" and has_named_rules(data[key])]
        )

    def _find_meaning(self, key: str) -> str | None:
        """What a column holds by its heading, unless the eval reads it as a field of that name."""
        if key in self.names_read:
            return None
        if without_note(key) in CASE_HEADINGS["expected"] and "expected" in self.names_read:
            return "expected"
        return "criteria" if is_criteria(key) else None

    def _find_own_use(self, name: str, data: str) -> tuple[set[str], list[tuple[str, str]]]:
        return _use_of(self._own_grader(name, data))

    def _refuse_misreading(self, case: Case, row: Row) -> None:
        read = self.names_read
        lists = self._lists
        kept = self._config.kept_graders.get(case.id, {})
        for name, grader in case.graders.items():
            own_read, own_lists = _use_of(kept[name]) if name in kept else self._own_use(name, dumps(grader))
            read = read | own_read
            lists = lists + own_lists
        refuse_unread_assertions(case.fields, read)
        for key, grader in lists:
            if grader in self._config.graders and not _applies(self._config.graders[grader], case):
                continue
            refuse_list_in_text(key, case.expected if key == "expected" else case.fields.get(key), grader, row.in_table)
        graded = (key for key in row.missing if key in (*_CRITERIA, "graders") or self._meaning_of(key))
        self.short_rows.note(row, {*read, *graded} if row.missing else ())

    def _case(self, data: dict[str, Any], row: Row) -> Case:
        fields = {key: value for key, value in data.items() if key not in CASES.keys}
        for key in fields:
            meant = self._typo_for(key)
            if meant and meant not in data:
                raise Invalid((key,), self._about_typo(key, meant))
        for key in CASES.required:
            if data.get(key) is None:
                raise Invalid((), f"the case has no `{key}`.{self._fix(key, data, fields)}")
        group = data.get("group")
        id = as_name(data["id"], "id")
        case = Case(
            id=id,
            input=with_media_files(data["input"], self._config.root_of(id)),
            expected=data.get("expected"),
            tags=_tags(data.get("tags")),
            group=None if group in (None, "") else as_name(group, "group"),
            graders=self._own_graders(data),
            fields=fields,
        )
        self._refuse_misreading(case, row)
        if not self.graders_for(case):
            fix = "No grader's `when` is true for it." if case.graders or self._config.graders else ""
            fix = fix or "Give it, or the eval file, some `graders`."
            raise Invalid((), f"nothing grades the case `{case.id}`. {fix}")
        return case

    def graders_for(self, case: Case) -> list[NamedGrader]:
        return [named for named in (*self._config.graders.values(), *self.own_graders(case)) if _applies(named, case)]

    def _about_typo(self, key: str, meant: str) -> str:
        source = self._config.cases
        how = ""
        if without_note(key) in _CRITERIA_NAMES and not isinstance(source, list):
            how = f" Then write cases: {how_to_map(source.file, meant, key)}."
        return f"unknown key `{key}`. Did you mean `{meant}`?{how} If it is a field of your own, rename it."

    def _fix(self, key: str, data: dict[str, Any], fields: dict[str, Any]) -> str:
        source = self._config.cases
        if key in data or not fields or isinstance(source, list):
            return ""
        likely = next((name for name in fields if _OTHER_NAMES[key].search(name)), "YOUR_NAME")
        return f" It has {listed(list(fields))}. If one of those is it: cases: {how_to_map(source.file, key, likely)}"

    def own_graders(self, case: Case) -> list[NamedGrader]:
        return [self._grader_of(case.id, name, data) for name, data in case.graders.items()]

    def _grader_of(self, case: str, name: str, data: Any) -> NamedGrader:
        return self._config.kept_graders.get(case, {}).get(name) or self._own_grader(name, dumps(data))

    def _own_graders(self, data: dict[str, Any]) -> dict[str, Any]:
        written = with_files(data.get("graders") or {}, self._config.root, ("graders",))
        if not isinstance(written, dict):
            raise Invalid(("graders",), 'it should map names to graders, as in {"R1": {"must": "..."}}.')
        for key, prefix in _CRITERIA.items():
            number = 0
            for rule in _rules(data.get(key), key):
                while (name := f"{prefix}{(number := number + 1)}") in written or name in self._taken:
                    pass
                written[name] = {key: rule}
        graders = {}
        for name, grader in written.items():
            if as_name(name, "graders") in self._taken:
                raise Invalid(
                    ("graders", name), f"the eval already has a grader or metric called `{name}`. Rename this one."
                )
            try:
                graders[name] = self._grader_of(as_name(data["id"], "id"), name, grader).grader.written()
            except Invalid as invalid:
                raise invalid.under("graders", name) from None
        return graders

    def _make_grader(self, name: str, data: str) -> NamedGrader:
        return make_grader(json.loads(data), self._config.scope(name))

    def _find_typo(self, key: str) -> str | None:
        """Any field may be a template variable, so only one that no template uses is taken for a typo."""
        if key in self._words_used or key in ("state", "status", "stats", "stages", "grade", "grades"):
            return None
        if PROMPTFOO_FIELD.fullmatch(key):  # it has a message of its own
            return None
        return _CRITERIA_NAMES.get(without_note(key)) or nearest(key, CASES.keys, cutoff=0.8)


def is_free_field_name(name: str) -> bool:
    """Whether a case may have a field of this name, and would hide none of the names that graders read."""
    is_taken = name in (*ANSWER_NAMES, *ATTEMPT_NAMES, *CASE_NAMES, *_CRITERIA_NAMES) or PROMPTFOO_FIELD.fullmatch(name)
    return not is_taken and not nearest(name, CASES.keys, cutoff=0.8) and without_note(name) not in _CRITERIA_NAMES


def _tags(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    tags = re.split(r"[,，;；、\n]", value) if isinstance(value, str) else value if isinstance(value, list) else [value]
    return tuple(dict.fromkeys(as_name(tag, "tags") for tag in tags if not isinstance(tag, str) or tag.strip()))


def _rules(value: Any, key: str) -> list[str]:
    """A list of rules, or text with one rule a line."""
    if value is None:
        return []
    if isinstance(value, str):
        return _split_rules([line.strip() for line in value.split("\n") if line.strip()])
    if not isinstance(value, list) or not all(isinstance(rule, str) for rule in value):
        raise Invalid((key,), "it should be text with one rule a line, or a list of rules.")
    return value


def _split_rules(lines: list[str]) -> list[str]:
    """The first line shows how a rule begins. A list under a plain line, or a plain line in a list, continues one."""
    rules: list[list[str]] = []
    for line in lines:
        if bool(_BULLET.match(line)) == bool(_BULLET.match(lines[0])):
            rules.append([_BULLET.sub("", line)])
        else:
            rules[-1].append(line)
    return ["\n".join(rule) for rule in rules]
