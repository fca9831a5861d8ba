"""A suite's prompts, as the settings of a `model` variant."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from markscheme.core.errors import MarkschemeError
from markscheme.core.messages import is_chat
from markscheme.importers.promptfoo.nunjucks import as_jinja
from markscheme.importers.promptfoo.suite_files import FILE, CannotConvert, CodeFile, Node, Source, is_code, is_file
from markscheme.spec.yaml_file import parse_yaml

_BARE_PATH = re.compile(r"[\w./*\\-]+\.(txt|md|j2|json|jsonl|ya?ml|csv|py|js|cjs|mjs|[cm]?ts)(:[\w.]+)?")
_LOOKS_LIKE_A_CHAT = re.compile(r"(?:\s*(?:#.*|---)\n)*+\s*(\[\s*\{\s*[\"%]|-\s+(role|content):)")


@dataclass(frozen=True)
class SuitePrompt:
    label: str
    messages: list[tuple[str, str]]  # each role and template; the last is the user's
    config: dict[str, Any]
    code: CodeFile | None = None  # a function that makes the prompt, in place of `messages`


def read_prompts(source: Source, node: Node) -> list[SuitePrompt]:
    if isinstance(node.value, dict) and not node.value.keys() & {"id", "raw"}:  # files, with their labels
        entries = [node.child(name).holding({"id": name, "label": label}) for name, label in node.value.items()]
    else:
        entries = node.items() or [node.holding("{{prompt}}")]
    prompts: list[SuitePrompt] = []
    for entry in entries:
        written = entry.value if isinstance(entry.value, dict) else {"raw": entry.value}
        try:
            raw = str(written.get("raw") or written.get("id"))
            if _is_path(raw) and is_code(raw):
                code = source.code_file(entry, raw)
                label = str(written.get("label") or code.function or code.path.stem)
                prompts.append(SuitePrompt(label, [], written.get("config") or {}, code))
                continue
            texts = list(_texts(source, entry, raw))
            for number, (name, text) in enumerate(texts, 1):
                label = str(written.get("label") or name or f"prompt{len(prompts) + 1}")
                label += (
                    f"-{number}"
                    if len(texts) > 1 and (written.get("label") or name == texts[number % len(texts)][0])
                    else ""
                )
                prompts.append(SuitePrompt(label, _messages(text), written.get("config") or {}))
        except CannotConvert as error:
            source.remark(entry, f"This prompt was left out. {error}")
    return prompts


def _is_path(raw: str) -> bool:
    return is_file(raw) or bool(_BARE_PATH.fullmatch(raw))


def _texts(source: Source, node: Node, raw: str) -> Iterator[tuple[str, str]]:
    """Each prompt's file name, if it has one, and its text."""
    if not _is_path(raw):
        yield "", raw
        return
    if raw.endswith((".csv", ".jsonl")):
        raise CannotConvert(f"{raw.removeprefix(FILE)} is not a template. Write one, or use a `python` variant.")
    for file in source.files(node, raw):
        text = source.text(file)
        parts = [part.strip() for part in re.split(r"(?m)^---$", text)] if file.suffix == ".txt" else [text]
        yield from ((file.stem, part) for part in parts if part)


def _messages(text: str) -> list[tuple[str, str]]:
    if not _LOOKS_LIKE_A_CHAT.match(text):
        return [("user", as_jinja(text))]
    try:
        chat = parse_yaml(text, "the prompt").value
    except MarkschemeError:
        chat = None
    if not is_chat(chat) or not all(isinstance(message.get("content"), str) for message in chat):
        raise CannotConvert("Only a fixed list of text messages is converted. Put other chats in each case's `input`.")
    if chat[-1]["role"] != "user":
        raise CannotConvert("Its last message is not the user's. Rewrite it so that it is.")
    return [(str(message["role"]), as_jinja(message["content"])) for message in chat]
