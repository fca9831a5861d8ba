"""`import logs`: writes an eval from a log, or adds to one the records that it lacks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.jsontext import dumps
from markscheme.core.label import LOG_REVIEWER
from markscheme.core.settings import DataFile
from markscheme.core.traces.parts import as_mapping
from markscheme.core.traces.span_formats import spans_in
from markscheme.importers.logs.collection import VARIANT, CaseCollection, Existing, SkippedRecords, collecting
from markscheme.importers.logs.json_values import LogRecord, records_in
from markscheme.importers.logs.logged_case import as_id, question_key
from markscheme.importers.logs.masking import Masker
from markscheme.labels.labels_file import append_labels, labels_path, read_labels
from markscheme.spec.config import FILE_NAMES
from markscheme.spec.edit import with_setting
from markscheme.spec.files import shown_path
from markscheme.spec.row import ANSWERS, CASES, Shape
from markscheme.spec.rows import JSONL, READERS, read_rows
from markscheme.spec.writing import changing_files, require_new
from markscheme.spec.yaml_file import read_yaml

_LOGGED_ROWS = Shape("answer", (*CASES.keys, "answer"), ("id",))


@dataclass
class LogImport:
    files: list[Path]
    records: int  # the spans of one trace are one record
    cases: int
    duplicates: int
    not_sampled: int
    already_there: int  # questions that the eval had, with `append`
    chosen_by_feedback: int  # cases whose answer is not the first to their question, as a later one has feedback
    skipped: list[SkippedRecords]
    dropped: dict[str, int]  # for each field that was not used, the records that have it
    scales: list[str]  # how each numeric score was read
    answered_with_expected: int = 0  # cases that had no answer, and got their expected one
    labels: dict[str, int] = field(default_factory=dict)  # `pass` and `fail`
    kept: dict[str, int] = field(default_factory=dict)  # for each field besides question and answer, its cases
    masked: dict[str, int] = field(default_factory=dict)  # different values, by kind


@dataclass(frozen=True)
class _EvalFiles:
    eval: Path
    cases: Path
    answers: Path
    labels: Path
    names_labels: bool = True  # the eval file has `labels`


def import_log(
    path: Path, folder: Path, sample: int | None, diverse: bool, seed: int, encoding: str, append: bool, mask: bool
) -> LogImport:
    files = _files_in(folder) if append else None
    existing = _existing(files) if files else Existing()
    is_new = files is None
    if files is None:
        files = _EvalFiles(
            folder / FILE_NAMES[0], folder / "cases.jsonl", folder / "logged.jsonl", folder / "labels.jsonl"
        )
        advice = "Give `--out` a new folder, or add to that eval with --append."
        require_new([files.eval, files.cases, files.answers, files.labels], advice)
    with collecting(mask) as collection:
        collection.read(records_in(path, encoding))
        found = collection.find_questions(existing, seed)
        if not found and not collection.already_there:
            causes = list(map(str, collection.skipped.values())) or ["It is empty."]
            formats = "It should be JSON or JSON lines that hold chat messages, questions with answers, or spans."
            raise MarkschemeError("\n".join([f"{shown_path(path)} gives no case.", *causes, formats]))
        if sample is not None and sample < found:
            collection.keep_sample(sample, diverse)
        collection.make_cases(existing)
        result = _summary(collection, found)
        result.files = _write(collection, result, files, is_new)
    return result


def logged_case(path: Path, id: str, input: Any, mask: bool) -> dict[str, Any]:
    """The case that an import would make of one record, with its answer as `logged_answer`.

    A record that is written like a case keeps its own keys. `input` is for one that has only an answer.
    """
    is_json = path.suffix.lower() in (*JSONL, ".json") or path.suffix.lower() not in READERS
    own: dict[str, Any] = {}

    def completed(records: Iterable[LogRecord]) -> Iterator[LogRecord]:
        for record in records:
            if as_id(as_mapping(record.value).get("id")) == id and not spans_in(record.value):
                if "answer" in record.value or record.value.keys() <= set(CASES.keys):
                    own.update((key, value) for key, value in record.value.items() if key in (*CASES.keys, "answer"))
                if input is not None:
                    record.value.setdefault("input", input)
            yield record

    with collecting(mask, only_id=id) as collection:
        if is_json:
            collection.read(completed(records_in(path, "utf-8")))
        else:
            rows = read_rows(path.parent, DataFile(file=path.name), _LOGGED_ROWS)
            collection.read(completed(LogRecord(number, row.data) for number, row in enumerate(rows, 1)))
        found = collection.case_with_id(id)
    if found is None and not own:
        raise NotFound(f"{shown_path(path)} has no row with the id `{id}` that gives a case.")
    own = Masker().masked(own | {"id": None}) if mask else own
    answer = own.pop("answer", None)
    case = (found.case if found else {}) | own
    if found and not found.answer_is_expected:
        answer = found.answer["answer"]
    if case.setdefault("input", input) is None:
        raise MarkschemeError(f"{shown_path(path)}: the logged answer `{id}` has no `input`. Give it: --input TEXT")
    return case if answer is None else case | {"logged_answer": answer}


def _summary(collection: CaseCollection, found: int) -> LogImport:
    result = LogImport(
        files=[],
        records=collection.records,
        cases=collection.count,
        duplicates=collection.duplicates,
        not_sampled=found - collection.count,
        already_there=collection.already_there,
        chosen_by_feedback=collection.chosen_by_feedback,
        skipped=list(collection.skipped.values()),
        dropped=dict(collection.dropped.most_common()),
        scales=collection.scales.described(),
        labels=dict(Counter(label.label for label in collection.labels())),
    )
    kept: Counter[str] = Counter()
    for item in collection.cases():
        result.answered_with_expected += item.answer_is_expected
        kept.update(
            key for key in (*item.case, *item.answer) if key not in ("id", "input", "answer", "trace", "imported")
        )
    result.kept = dict(kept.most_common())
    result.masked = dict(Counter(collection.masked.values()).most_common())
    return result


def _write(collection: CaseCollection, result: LogImport, files: _EvalFiles, is_new: bool) -> list[Path]:
    """The eval file comes last, so that not even a power cut leaves an eval that lacks its other files."""
    written = [files.cases, files.answers] if result.cases else []
    with changing_files() as changes:
        changes.append_lines(files.cases, (dumps(_graded(item.case)) for item in collection.cases()))
        changes.append_lines(files.answers, (dumps(item.answer) for item in collection.cases()))
        if result.labels:
            append_labels(changes, files.labels, collection.labels())
            written.append(files.labels)
        if is_new:
            changes.write(files.eval, [_eval_file("system_prompt" in result.kept, result.answered_with_expected > 0)])
        elif result.labels and not files.names_labels:
            changes.write_bytes(files.eval, with_setting(files.eval, "labels", files.labels.name))
        else:
            return written
    return [files.eval, *written]


def _files_in(folder: Path) -> _EvalFiles | None:
    """None where the folder has no eval yet, so that one command serves the first week and every later one."""
    file = next((folder / name for name in FILE_NAMES if (folder / name).exists()), None)
    if file is None:
        return None
    document = read_yaml(file)
    settings = as_mapping(document.value)
    names = settings.get("cases"), as_mapping(as_mapping(settings.get("variants")).get(VARIANT)).get("answers")
    if not all(isinstance(name, str) and Path(name).suffix.lower() in JSONL for name in names):
        raise MarkschemeError(
            f"{shown_path(file)}: `--append` needs `cases` and the answers of the variant `{VARIANT}` each in a "
            ".jsonl file, as an import writes them. Import into a new folder instead."
        )
    labels = labels_path(file, document)
    cases, answers = (folder / str(name) for name in names)
    return _EvalFiles(file, cases, answers, labels or folder / "labels.jsonl", labels is not None)


def _existing(files: _EvalFiles) -> Existing:
    def rows(path: Path, shape: Shape) -> Iterator[tuple[str, dict[str, Any]]]:
        for row in read_rows(path.parent, DataFile(file=path.name), shape):
            yield as_id(row.data.get("id")) or "", row.data

    id_of = {}
    ids = set()
    for id, case in rows(files.cases, CASES):
        id_of[question_key(case)] = id
        ids.add(id)
    keyless = set(ids)
    labelled = {(label.case, label.answer) for label in read_labels(files.labels) if label.reviewer == LOG_REVIEWER}
    for id, answer in rows(files.answers, ANSWERS):
        imported = as_mapping(answer.get("imported"))
        ids.add(id)
        if "question" in imported:
            id_of[str(imported["question"])] = id
            keyless.discard(id)
        if "feedback" in imported:
            labelled.add((id, str(answer.get("answer"))))
    return Existing(id_of, frozenset(ids), frozenset(keyless), frozenset(labelled))


def _graded(case: dict[str, Any]) -> dict[str, Any]:
    """Only some cases may have an expected answer, so each brings its own check. OpenAI Evals lists alternatives."""
    expected = case.get("expected")
    if expected is None:
        return case
    texts = expected if isinstance(expected, list) else [expected]
    is_text = all(isinstance(text, str) and text.strip() for text in texts)
    check = {"check": "contains", "match": "any"} if is_text else {"check": "equals"}
    return case | {"graders": {"has_expected": check}}


def _eval_file(has_system_prompt: bool, has_stand_ins: bool) -> str:
    system = ", system: \"{{ system_prompt | default('') }}\"" if has_system_prompt else ""
    note = "  # Where the log had only an expected answer, that is the answer.\n" * has_stand_ins
    return f"""\
cases: cases.jsonl
labels: labels.jsonl

# The systems under test. The first is the baseline.
variants:
{note}  logged: {{answers: logged.jsonl}}
  # new: {{model: "openai:gpt-6-luna"{system}}}

# A judge is needed only for criteria, rubrics, `discover` and `generate`.
# judge: {{model: "openai:gpt-6.2-sol"}}

# This check only finds refusals. Add graders that say what a good answer is like.
graders:
  refusal: {{check: refusal}}
  # helpful: {{rubric: "The answer solves the user's problem.", pass_at: 4}}
"""
