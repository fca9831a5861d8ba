"""The user's service, over HTTP."""

import contextlib
import re
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from string import Template as EnvTemplate
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import parse_qsl, quote, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from markscheme.core import limits
from markscheme.core.errors import Stop
from markscheme.core.jsontext import as_text, dumps, loads
from markscheme.core.secrets import redact, remember, remember_named
from markscheme.core.settings import Invalid
from markscheme.core.templates import (
    Expression,
    Template,
    TemplateError,
    Undefined,
    evaluate,
    names_in,
    names_in_expression,
    render,
)
from markscheme.core.text import shorten
from markscheme.core.values import Attempt, Case
from markscheme.models.failures import is_transient, retry_after
from markscheme.models.model import RequestLimits, web_address
from markscheme.models.request import Transient
from markscheme.models.services import Services
from markscheme.models.streams import server_sent_events
from markscheme.usercode.dotenv import Variables
from markscheme.variants.answer_records import OPTIONAL_FIELDS, AnswerRecord
from markscheme.variants.base import OwnSystem, Session, failed

PLACES = ("answer", "evidence", "trace", "completeness")
_RECORD_KEYS = (*PLACES, "latency_ms", *OPTIONAL_FIELDS)
_TEXT_KEYS = ("answer", "delta", "content", "text", "token", "chunk", "response", "message")
_NOT_THE_ANSWER = re.compile("think|reason|tool|function|argument|input_json|status|ping|\\.done$", re.IGNORECASE)


_SECRET_HEADER = re.compile("auth|key|token|secret|cookie|pass", re.IGNORECASE)
_ONE_EXPRESSION = re.compile(r"\{\{((?:(?!\}\}|\{\{).)+)\}\}", re.DOTALL)


class StreamError(ValueError):
    """The service reported an error in its stream, or the stream has no text where it was looked for."""


def whole_reply(places: Mapping[str, str], status: int, text: str) -> dict[str, Any]:
    """`places` has the expression for each key of the record. Raises TemplateError."""
    try:
        body = loads(text)
    except ValueError:
        body = text
    found = {key: evaluate(place, {"body": body, "text": text, "status": status}) for key, place in places.items()}
    if places["answer"] == "body" and isinstance(body, dict) and "answer" in body:
        # The service speaks in answer records, with fields of its own beside ours.
        return {key: body[key] for key in _RECORD_KEYS if key in body} | found | {"answer": body["answer"]}
    return found


def streamed_reply(places: Mapping[str, str], status: int, text: str) -> dict[str, Any]:
    """`body` is each event in turn. The answer's pieces are joined; for the rest, the last event that has it counts."""
    events = _read_events(text)
    bodies = [data for _, data in events]
    found: dict[str, Any] = {"completeness": "partial"} if any(map(_was_cut_off, bodies)) else {}
    for body in bodies if places["answer"] == "body" else ():
        found |= {key: body[key] for key in _RECORD_KEYS if isinstance(body, dict) and body.get(key) is not None}
    for key, place in places.items():
        if "body" not in names_in_expression(place):
            found[key] = evaluate(place, {"events": bodies, "text": text, "status": status})
            continue
        by_form = (key, place) == ("answer", "body")
        values = [_text_of(*event) for event in events] if by_form else [_in_event(place, body) for body in bodies]
        values = [value for value in values if value is not None]
        if not values:
            raise StreamError(f"no event has the {key}. Say where it is in one event, as in `{key}: body.delta`")
        found[key] = "".join(map(as_text, values)) if key == "answer" else values[-1]
    return found


def _in_event(place: str, body: Any) -> Any:
    with contextlib.suppress(Undefined):
        return evaluate(place, {"body": body})
    return None


def _read_events(text: str) -> list[tuple[str, Any]]:
    """Each event's name and data. Data is JSON only if it is an object, or if every event's is quoted text."""
    events = server_sent_events(text)
    parsed = [_parsed(data) for _, data in events]
    quoted = all(isinstance(value, str | dict) for value in parsed)
    read = [
        (name, value if isinstance(value, dict) or quoted else data)
        for (name, data), value in zip(events, parsed, strict=True)
    ]
    for name, data in read:
        if name == "error" or (isinstance(data, dict) and (data.get("error") or data.get("type") == "error")):
            raise StreamError(f"it reports an error: {as_text(data)}")
    return read


def _parsed(data: str) -> Any:
    with contextlib.suppress(ValueError):
        return loads(data)
    return None


def _text_of(name: str, data: Any) -> str | None:
    """The piece of the answer in an event of a common form: plain text, OpenAI's, Anthropic's, or one text field."""
    if _NOT_THE_ANSWER.search(name):
        return None
    if not isinstance(data, dict):
        return data if isinstance(data, str) and name not in ("done", "end") else None
    if _NOT_THE_ANSWER.search(f"{data.get('type') or data.get('event') or ''}"):
        return None
    choices = data.get("choices")
    if isinstance(choices, list):
        return _text_of("", choices[0]) if choices else None
    pieces = (_text_of("", data[key]) for key in _TEXT_KEYS if key in data)
    return next((piece for piece in pieces if piece is not None), None)


def _was_cut_off(data: Any) -> bool:
    match data:
        case {"choices": [{"finish_reason": "length"}]} | {"delta": {"stop_reason": "max_tokens"}}:
            return True
    return isinstance(data, dict) and data.get("type") == "response.incomplete"


class _Unreadable(Exception):
    """The service's own fault, so it fails the attempt."""


class Http(RequestLimits):
    url: Annotated[Template, AfterValidator(web_address)] = Field(description="A template; values are URL-encoded.")
    method: Literal["POST", "GET", "PUT"] = Field("POST", description="The HTTP method.")
    headers: dict[str, str] = Field({}, description="`${NAME}` is read from the environment. Values are not stored.")
    body: Any = Field(None, description='JSON whose strings are templates. The default is `{"input": ...}`.')
    answer: Expression = Field("body", description="Where the answer is, in `body`, `text` or `status`.")
    evidence: Expression | None = Field(None, description="Where the evidence is.")
    trace: Expression | None = Field(None, description="Where the trace is.")
    completeness: Expression | None = Field(None, description="Where `complete` or `partial` is.")

    @field_validator("headers")
    @classmethod
    def _sendable(cls, headers: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) for name in headers):
            raise ValueError("a header's name is one word, such as `Authorization`")
        if "content-length" in map(str.lower, headers):
            raise ValueError("`Content-Length` is worked out for each request, so leave it out")
        return headers

    @model_validator(mode="after")
    def _remember_keys(self) -> Self:
        remember_named([dict(parse_qsl(urlsplit(self.url).query)), self.body])
        return self

    @field_validator("body")
    @classmethod
    def _compiles(cls, body: Any) -> Any:
        map_strings(body, names_in)
        return body


class HttpVariant(OwnSystem):
    """A service that takes and gives JSON, or a stream of events."""

    calls_are_seen: ClassVar[bool] = False

    http: Http

    @property
    def answered_by(self) -> str:
        return redact(self.http.url.partition("?")[0], only_keys=True)

    def fields_read(self) -> list[str]:
        names = {"input", *names_in(self.http.url)}
        map_strings(self.http.body, lambda template: names.update(names_in(template)))
        return sorted(names)

    def prepare(self, root: Path) -> None:
        self._headers()

    def check_case(self, case: Case) -> None:
        self._check(case, None)

    def check_turn(self, session: Session) -> None:
        has_default_body = self.http.body is None and self.http.method != "GET"
        if not has_default_body and not {"message", "messages"} & {*self.fields_read()} - session.case.fields.keys():
            raise ValueError("every turn would send the same request. Put {{ message }} or {{ messages }} in it")
        self._check(session.case, _turn_values(session))

    def _check(self, case: Case, turn: dict[str, Any] | None) -> None:
        try:
            urlsplit(self._request(case, turn)[0]).port  # noqa: B018 - reading it is what checks it
        except TypeError as error:  # an expression gave something that JSON cannot hold
            raise ValueError(error) from None

    def definition(self) -> dict[str, Any]:
        hidden = {"headers": dict.fromkeys(self.http.headers, "(not stored)")} if self.http.headers else {}
        return self.written() | {"http": self.http.written() | hidden}

    def _headers(self) -> dict[str, str]:
        try:
            headers = {key: EnvTemplate(value).substitute(Variables()) for key, value in self.http.headers.items()}
        except KeyError as unset:
            raise Invalid(("http", "headers"), f"the environment variable {unset} is not set.") from None
        except ValueError:
            raise Invalid(("http", "headers"), "write a dollar sign as $$, and a variable as ${NAME}.") from None
        if not all(value.isprintable() for value in headers.values()):
            raise Invalid(("http", "headers"), "a header cannot hold a line break.")
        for name, value in headers.items():
            remember(*re.split(r"[\s;=]+", value) if _SECRET_HEADER.search(name) else ())
        return headers

    def _request(self, case: Case, turn: dict[str, Any] | None = None) -> tuple[str, bytes | None]:
        values = (turn or {}) | case.variables()
        url = render(self.http.url, values, partial(quote, safe="", errors="replace"))
        if self.http.body is None:
            default = {"input": turn["message"], **turn} if turn else {"input": case.input}
            return url, None if self.http.method == "GET" else dumps(default).encode()
        return url, dumps(map_strings(self.http.body, partial(_fill, values=values))).encode()

    async def answer(self, case: Case, sample: int, services: Services) -> Attempt:
        return await self._call(*self._request(case), sample, services)

    async def reply(self, session: Session, services: Services) -> Attempt:
        return await self._call(*self._request(session.case, _turn_values(session)), session.sample, services)

    async def _call(self, url: str, body: bytes | None, sample: int, services: Services) -> Attempt:
        try:
            reply = await services.with_retries(urlsplit(url).netloc, self.http, partial(self._send, url, body))
        except _Unreadable as error:
            return failed(str(error), sample)
        status, text, latency_ms, streamed = reply
        if status >= 400:
            return failed(f"HTTP {status}: {_excerpt(text)}", sample, latency_ms)
        places = {key: place for key in PLACES if (place := getattr(self.http, key))}
        try:
            found = (streamed_reply if streamed else whole_reply)(places, status, text)
            return AnswerRecord.from_log(found, services.note).attempt(sample, latency_ms)
        except (TemplateError, Invalid, StreamError) as error:
            cause = shorten(str(error), 300)
            return failed(f"The reply is not as the eval file says ({cause}): {_excerpt(text)}", sample, latency_ms)

    async def _send(self, url: str, body: bytes | None, session: Any) -> tuple[int, str, float, bool]:
        import aiohttp
        from yarl import URL

        headers = {"content-type": "application/json"} | {key.lower(): value for key, value in self._headers().items()}
        # Marked as encoded, so that a value such as ".." is not tidied into another path.
        address = URL(quote(url, safe="%/:?#[]@!$&'()*+,;="), encoded=True)
        started = time.perf_counter()
        content = bytearray()
        try:
            async with session.request(
                self.http.method, address, data=body, headers=headers, allow_redirects=False
            ) as reply:
                self._check_status(url, reply.status, reply.headers)
                async for chunk in reply.content.iter_any():
                    content += chunk
                    if len(content) > limits.REPLY_BYTES:
                        raise _Unreadable(f"The reply is over the limit of {limits.REPLY_BYTES:,} bytes.")
        except (aiohttp.ClientError, OSError) as error:
            raise Transient(f"No connection: {str(error) or type(error).__name__}") from None
        latency_ms = (time.perf_counter() - started) * 1000
        try:
            text = content.decode(reply.charset or "utf-8-sig", "replace")
        except LookupError:
            raise _Unreadable(f"The reply names an unknown encoding, `{reply.charset}`.") from None
        return reply.status, text, latency_ms, reply.content_type == "text/event-stream"

    def _check_status(self, url: str, status: int, headers: Mapping[str, str]) -> None:
        if is_transient(status):
            raise Transient(f"HTTP {status}", retry_after(headers), status == 429)
        if status in (401, 403, 405) or 300 <= status < 400 or (status == 404 and not names_in(self.http.url)):
            server = urlsplit(url).netloc
            raise Stop(f"{server} answered HTTP {status}. Check the variant's `url`, `method` and `headers`.")


def _turn_values(session: Session) -> dict[str, Any]:
    messages = [message.to_json() for message in session.messages]
    return {"messages": messages, "message": session.messages[-1].text, "session_id": session.memory.id}


def _excerpt(text: str) -> str:
    """With JSON's escapes undone, so that Chinese can be read."""
    with contextlib.suppress(ValueError):
        text = as_text(loads(text))
    return shorten(text, 300)


def _fill(template: str, values: Mapping[str, Any]) -> Any:
    """A string that is one `{{ expression }}` keeps that value's type, so a list of messages stays a list."""
    whole = _ONE_EXPRESSION.fullmatch(template)
    return evaluate(whole[1].strip("-+ "), values) if whole else render(template, values)


def map_strings(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
