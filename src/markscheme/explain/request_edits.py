"""Changes the requests that the user's own code sends: without some instructions, or with some edits taken back.

It knows where chat completions, Responses, Messages, Gemini and Converse keep their prompts, tools and parameters.
"""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

from markscheme.core.jsontext import as_text
from markscheme.core.similarity import tokens
from markscheme.execution.calls import Rewrite
from markscheme.explain.edits import Piece, described_piece, described_setting, likeness, pieces, with_moves_joined
from markscheme.explain.instructions import without
from markscheme.models.shapes import CONVERSATION_FIELDS, ModelRequest

Body = dict[str, Any]

_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_SYSTEM_ROLES = ("system", "developer")
_GROUPS = ("generationConfig", "inferenceConfig", "toolConfig")  # each field in these is a parameter
# These say how a reply is delivered or filed, or are mixed in another way.
_NOT_PARAMETERS = {
    *(*_SYSTEM_FIELDS, *CONVERSATION_FIELDS, *_GROUPS, "prompt", "model", "tools", "(address)", "(headers)"),
    *("stream", "stream_options", "previous_response_id", "conversation", "metadata", "user", "prompt_cache_key"),
}
_SAME_PROMPT = 0.3  # two calls that are less alike have different jobs


# The texts of a request


@dataclass(frozen=True)
class _Text:
    """A text in a body, with the way down to it: each list or mapping, and the key that was taken in it."""

    way: tuple[tuple[Any, Any], ...]

    @property
    def value(self) -> str:
        holder, key = self.way[-1]
        return str(holder[key])

    def set(self, text: str) -> None:
        """Servers refuse an empty text, so its block or message is removed. Set later texts first."""
        holder, key = self.way[-1]
        holder[key] = text
        if text.strip():
            return
        for holder, key in reversed(self.way):
            if isinstance(holder, list) and len(holder) > 1:
                del holder[key]
                return
        body, field = self.way[0]
        if field in _SYSTEM_FIELDS:
            del body[field]


def _texts_at(way: tuple[tuple[Any, Any], ...]) -> Iterator[_Text]:
    holder, key = way[-1]
    value = holder[key]
    if isinstance(value, str):
        yield _Text(way)
    elif isinstance(value, list):
        for index in range(len(value)):
            yield from _texts_at((*way, (value, index)))
    elif isinstance(value, dict) and value.get("type") != "tool_result":
        for inner in (name for name in ("content", "parts", "text") if name in value):
            yield from _texts_at((*way, (value, inner)))


def _message_texts(body: Body, roles: Collection[str]) -> Iterator[_Text]:
    for field in (*CONVERSATION_FIELDS, "prompt"):
        messages = body.get(field)
        if isinstance(messages, str) and "user" in roles:
            yield _Text(((body, field),))
        for index, message in enumerate(messages if isinstance(messages, list) else ()):
            if isinstance(message, dict) and message.get("role", "user" if field == "contents" else None) in roles:
                yield from _texts_at(((body, field), (messages, index)))


def _system_texts(body: Body) -> list[_Text]:
    own_fields = [text for field in _SYSTEM_FIELDS if field in body for text in _texts_at(((body, field),))]
    return [*own_fields, *_message_texts(body, _SYSTEM_ROLES)]


def _system_prompt(body: Body) -> str:
    return "\n\n".join(text.value for text in _system_texts(body))


def _set_system_prompt(body: Body, url: str, prompt: str) -> None:
    texts = _system_texts(body)
    for text in reversed(texts):
        text.set(prompt if text is texts[0] else "")
    if texts or not prompt.strip():
        return
    if "contents" in body:
        body["systemInstruction"] = {"parts": [{"text": prompt}]}
    elif "messages" not in body:
        body["instructions"] = prompt
    elif "/converse" in url:
        body["system"] = [{"text": prompt}]
    elif "/chat/completions" in url:
        body["messages"].insert(0, {"role": "system", "content": prompt})
    else:
        body["system"] = prompt


def _prompt_texts(body: Body) -> list[_Text]:
    """The system prompt. Where there is none, the instructions are in the user's first message."""
    if not _has_a_prompt(body):
        return []
    return _system_texts(body) or list(_message_texts(body, ["user"]))[:1]


def prompt_of(body: Body) -> str:
    """Its blocks as one text."""
    return "\n\n".join(text.value for text in _prompt_texts(body))


def _has_a_prompt(body: Body) -> bool:
    """Not a request for embeddings, nor a simulated user's, which is stored with no address."""
    return "(address)" in body and not re.search(r"/embeddings|[eE]mbedContent", body["(address)"])


def _rewrite(change: Callable[[Body], None]) -> Rewrite:
    """`change` is given the request as it is stored, with its model and its address."""

    def rewrite(request: ModelRequest) -> ModelRequest:
        stored = request.stored()
        body = deepcopy(stored)
        change(body)
        if body == stored:
            return request
        url = body.pop("(address)")
        del body["(headers)"]
        model = body["model"] if "model" in request.body else body.pop("model")
        return dataclasses.replace(request, url=url, model=model, body=body)

    return rewrite


def removing(instructions: Collection[str]) -> Rewrite:
    def remove(body: Body) -> None:
        for text in reversed(_prompt_texts(body)):
            text.set(without(text.value, instructions))

    return _rewrite(remove)


# Tools and parameters


def _tool_lists(body: Body) -> list[list[Any]]:
    tools = body.get("tools") or (body.get("toolConfig") or {}).get("tools")
    if not isinstance(tools, list):
        return []
    groups = [
        item["functionDeclarations"] for item in tools if isinstance(item, dict) and "functionDeclarations" in item
    ]
    return groups or [tools]


def _declaration(entry: Body) -> Body:
    declaration: Body = entry.get("function") or entry.get("toolSpec") or entry
    return declaration


def _tools(body: Body) -> dict[str, Body]:
    """Each entry of the list of tools, by the tool's name."""
    entries = [entry for tools in _tool_lists(body) for entry in tools if isinstance(entry, dict)]
    return {
        str(_declaration(entry).get("name") or entry.get("type") or next(iter(entry), "")): entry for entry in entries
    }


def _restore_tool(name: str, old: Body, body: Body) -> None:
    """Makes the tool as it was in `old`, or absent. Its description is an edit of its own."""
    was = _tools(old).get(name)
    entry = _tools(body).get(name)
    if was and entry:
        description = {key: value for key, value in _declaration(entry).items() if key == "description"}
        entry.clear()
        entry.update(deepcopy(was))
        _declaration(entry).update(description)
    elif was:
        if not _tool_lists(body):
            field = "tools" if "tools" in old else "toolConfig"
            body[field] = deepcopy(old[field])
            for tools in _tool_lists(body):
                tools.clear()
        (_tool_lists(body) or [body.get("tools", body.get("toolConfig", {}).get("tools"))])[0].append(deepcopy(was))
    elif entry:
        for tools in _tool_lists(body):
            tools[:] = [item for item in tools if item is not entry]
        if not _tools(body):  # servers refuse an empty list, and a choice among no tools
            for field in ("tools", "toolConfig", "tool_choice", "parallel_tool_calls"):
                body.pop(field, None)


def _parameters(body: Body) -> dict[tuple[str, ...], Any]:
    found: dict[tuple[str, ...], Any] = {(name,): value for name, value in body.items() if name not in _NOT_PARAMETERS}
    for group in _GROUPS:
        found |= {(group, name): value for name, value in (body.get(group) or {}).items() if name != "tools"}
    return found


def _restore_parameter(path: tuple[str, ...], value: Any, body: Body) -> None:
    holder = body.setdefault(path[0], {}) if len(path) > 1 else body
    if value is None:
        holder.pop(path[-1], None)
    else:
        holder[path[-1]] = deepcopy(value)


def _restore_model(old: Body, body: Body) -> None:
    body["(address)"] = old["(address)"]
    body["model"] = old["model"]


def _server(body: Body) -> str:
    """The address, apart from the model's name."""
    model = str(body["model"])
    head, _, path = str(body["(address)"]).partition("://")[2].partition("/")
    return f"{head}/{path.replace(quote(model, safe=''), '').replace(model, '')}"


# The edits between two sides


@dataclass(frozen=True)
class SentCall:
    body: Body  # as it is stored
    reply: str


@dataclass(frozen=True)
class _Prompt:
    """The first request of one of an attempt's prompts. The later steps of a tool loop have the same prompt."""

    body: Body
    earlier_words: frozenset[str] = frozenset()  # of the replies that came before it

    @cached_property
    def key(self) -> tuple[str, ...]:
        first = next(_message_texts(self.body, ["user"]), None)
        return _system_prompt(self.body), first.value if first else "", self.body["model"], *_tools(self.body)

    @cached_property
    def text(self) -> str:
        return "\n".join(self.key)


def _prompts(calls: Sequence[SentCall]) -> list[_Prompt]:
    found: dict[tuple[str, ...], _Prompt] = {}
    words: set[str] = set()
    for call in calls:
        if _has_a_prompt(call.body):
            prompt = _Prompt(call.body, frozenset(words))
            found.setdefault(prompt.key, prompt)
        words.update(tokens(call.reply))
    return list(found.values())


def _paired(old: list[_Prompt], new: list[_Prompt]) -> dict[int, _Prompt]:
    """For each new prompt, the old one that had its job. The most alike are paired first."""
    scores = [
        (-likeness(was.text, now.text), at, old_at) for at, now in enumerate(new) for old_at, was in enumerate(old)
    ]
    partners: dict[int, int] = {}
    for score, at, old_at in sorted(scores):
        if at not in partners and old_at not in partners.values() and (-score >= _SAME_PROMPT or len(old) == len(new)):
            partners[at] = old_at
    return {at: old[old_at] for at, old_at in partners.items()}


@dataclass(frozen=True)
class _TextEdits:
    pieces: list[Piece]
    edits: dict[int, str]  # by piece

    def taken_back(self, text: str, kept: Collection[str]) -> str:
        """`text` may differ from the new side's that was stored, as by a date. What is not found in it stays."""
        parts = []
        position = 0
        for at, piece in enumerate(self.pieces):
            start = text.find(piece.new, position)
            if start >= 0:
                is_taken_back = at in self.edits and self.edits[at] not in kept
                parts += [text[position:start], piece.old if is_taken_back else piece.new]
                position = start + len(piece.new)
        return "".join([*parts, text[position:]])


class _PromptEdits:
    """The edits between the old and the new request of one prompt, each known by its description."""

    def __init__(self, old: _Prompt, new: _Prompt, question: str) -> None:
        self.new = new
        self.paragraphs: dict[str, list[str]] = {}  # for each edit, those in its paragraph
        self._old = old
        self._question = question
        self._restorers: dict[str, Callable[[Body], None]] = {}
        self._descriptions: dict[str, _TextEdits] = {}

        is_same_server = _server(old.body) == _server(new.body)  # another's model and key do not go together
        if is_same_server and old.body["model"] != new.body["model"]:
            edit = described_setting("model", old.body["model"], new.body["model"])
            self._add(edit, partial(_restore_model, old.body))
        self._system = self._text_edits("system", _system_prompt(old.body), _system_prompt(new.body))
        old_messages, new_messages = ([text.value for text in self._opening(side.body)] for side in (old, new))
        if len(old_messages) != len(new_messages):  # examples were added or removed, and the question is last
            old_messages = [*new_messages[:-1], *old_messages[-1:]]
        pairs = zip(old_messages, new_messages, strict=False)
        self._messages = [self._text_edits("message", was, now) for was, now in pairs]
        self._add_tools(is_same_server)
        if is_same_server:
            self._add_parameters()

    @staticmethod
    def _opening(body: Body) -> list[_Text]:
        return list(_message_texts(body, ["user", "assistant", "model"]))

    def _add(self, edit: str, restore: Callable[[Body], None]) -> None:
        self._restorers[edit] = restore
        self.paragraphs[edit] = [edit]

    def _add_tools(self, is_same_server: bool) -> None:
        old = _tools(self._old.body)
        new = _tools(self.new.body)
        for name in {**old, **new}:
            change = "added" if name in new else "removed"
            if name in old and name in new:
                was, now = (dict(_declaration(side[name])) for side in (old, new))
                texts = as_text(was.pop("description", "")), as_text(now.pop("description", ""))
                self._descriptions[name] = self._text_edits(f"tools.{name}.description", *texts)
                change = "" if was == now else "changed its parameters"
            if change and is_same_server:
                self._add(f"tools.{name}: {change}", partial(_restore_tool, name, self._old.body))

    def _add_parameters(self) -> None:
        old = _parameters(self._old.body)
        new = _parameters(self.new.body)
        for path in {**old, **new}:
            if old.get(path) != new.get(path):
                edit = described_setting(".".join(path), old.get(path), new.get(path))
                self._add(edit, partial(_restore_parameter, path, old.get(path)))

    def _text_edits(self, where: str, old: str, new: str) -> _TextEdits:
        found = pieces(old, new)
        changed = [at for at, piece in enumerate(found) if piece.old != piece.new and not self._is_from_a_reply(piece)]
        edits: dict[int, str] = {}
        for group in with_moves_joined([found[at] for at in changed]):
            members = [changed[index] for index in group]
            edit = "; ".join(described_piece(where, self._general(found[at])) for at in members)
            edits |= dict.fromkeys(members, edit)
        for at, edit in edits.items():
            beside = [other for index, other in edits.items() if found[index].paragraph == found[at].paragraph]
            self.paragraphs[edit] = beside
        return _TextEdits(found, edits)

    def _is_from_a_reply(self, piece: Piece) -> bool:
        """An earlier call's reply that is passed on differs as a result of an edit, and is not one."""
        old = set(tokens(piece.old))
        new = set(tokens(piece.new))
        return old != new and old - new <= self._old.earlier_words and new - old <= self.new.earlier_words

    def _general(self, piece: Piece) -> Piece:
        """With a name in place of the case's input, so that all cases have the same edit."""
        question = re.compile(rf"(?<![A-Za-z0-9]){re.escape(self._question)}(?![A-Za-z0-9])")
        if not self._question or not (question.search(piece.old) and question.search(piece.new)):
            return piece
        return Piece(question.sub("{{input}}", piece.old), question.sub("{{input}}", piece.new), piece.paragraph)

    def take_back(self, body: Body, kept: Collection[str]) -> None:
        for edit, restore in self._restorers.items():
            if edit not in kept:
                restore(body)
        for name, entry in _tools(body).items():
            if name in self._descriptions and self._descriptions[name].edits:
                tool = _declaration(entry)
                tool["description"] = self._descriptions[name].taken_back(tool.get("description") or "", kept)
        for text, edits in reversed(list(zip(self._opening(body), self._messages, strict=False))):
            if edits.edits:
                text.set(edits.taken_back(text.value, kept))
        system = _system_prompt(body)
        earlier = self._system.taken_back(system, kept)
        if earlier != system:
            _set_system_prompt(body, body["(address)"], earlier)


class RequestEdits:
    """The edits between the requests that two versions of the user's code sent for some cases."""

    def __init__(self) -> None:
        self.of_case: dict[str, list[str]] = {}
        self.with_another_server: set[str] = set()
        self._paragraphs: dict[str, list[str]] = {}
        self._prompts: dict[tuple[str, ...], _PromptEdits] = {}

    def add(self, case: str, question: str, old: Sequence[SentCall], new: Sequence[SentCall]) -> None:
        """`old` and `new` are the calls of one attempt on each side."""
        prompts = _prompts(new)
        partners = _paired(_prompts(old), prompts)
        paragraphs: dict[str, list[str]] = {}
        for at, prompt in enumerate(prompts):
            edits = _PromptEdits(partners.get(at, prompt), prompt, question.strip())
            paragraphs |= self._prompts.setdefault(prompt.key, edits).paragraphs
        if any(_server(partners[at].body) != _server(prompts[at].body) for at in partners):
            self.with_another_server.add(case)
        self.of_case[case] = list(paragraphs)
        self._paragraphs |= paragraphs

    def paragraph_of(self, edit: str) -> list[str]:
        return self._paragraphs[edit]

    def describe(self, edits: Collection[str]) -> str:
        return "; ".join(edit for edit in self._paragraphs if edit in edits)

    def keeping(self, edits: Collection[str]) -> Rewrite:
        """For the new side's code: its requests with every edit but these taken back."""
        return _rewrite(partial(self._take_back, edits))

    def _take_back(self, kept: Collection[str], body: Body) -> None:
        if not _has_a_prompt(body) or not self._prompts:
            return
        sent = _Prompt(body)
        edits = self._prompts.get(sent.key)
        if edits is None:
            edits = max(self._prompts.values(), key=lambda item: likeness(item.new.text, sent.text))
            if likeness(edits.new.text, sent.text) < _SAME_PROMPT or _server(edits.new.body) != _server(body):
                return
        edits.take_back(body, kept)
