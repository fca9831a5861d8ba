"""A model server on loopback, which does whatever a test tells it to.

It answers in the form of the API that was called: OpenAI's chat completions or Responses, or Anthropic's Messages.
"""

import json
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SIGNATURE = "c2lnbmVk"


@dataclass
class Received:
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def model(self):
        return self.body["model"]

    @property
    def user(self):
        return self.messages[-1]["content"]

    @property
    def api(self):
        return {"responses": "responses", "messages": "anthropic"}.get(self.path.rpartition("/")[2], "chat")

    @property
    def messages(self):
        return self.body["input" if self.api == "responses" else "messages"]

    @property
    def tool_results(self):
        """What each tool call so far was answered with, by its id."""
        if self.api == "responses":
            return {m["call_id"]: m["output"] for m in self.messages if m.get("type") == "function_call_output"}
        if self.api == "chat":
            return {m["tool_call_id"]: m["content"] for m in self.messages if m["role"] == "tool"}
        blocks = [block for m in self.messages if isinstance(m["content"], list) for block in m["content"]]
        return {block["tool_use_id"]: block["content"] for block in blocks if block["type"] == "tool_result"}


@dataclass
class Http:
    """A whole response. A body of None drops the connection; an iterator of bytes is sent piece by piece."""

    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


def completion(text, finish="stop", **choice):
    message = {"role": "assistant", "content": text}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return Http(body={"choices": [{"message": message, "finish_reason": finish, **choice}], "usage": usage})


class Turn:
    """A model's turn: `Turn(("find", {"q": "cat"}), text="Looking.", thinking="Hmm.")`.

    Each call is a tool's name and its arguments; text as arguments is sent as it is. The calls of one conversation
    get the ids `call_1`, `call_2` and so on.
    """

    def __init__(self, *calls, text="", thinking=None):
        self.calls, self.text, self.thinking = calls, text, thinking

    def answering(self, request):
        first = len(request.tool_results) + 1 if self.calls else 1
        calls = [(f"call_{n}", name, arguments) for n, (name, arguments) in enumerate(self.calls, first)]
        return {"chat": self._chat, "responses": self._responses, "anthropic": self._anthropic}[request.api](calls)

    def _chat(self, calls):
        reply = completion(self.text or None, "tool_calls") if calls else completion(self.text)
        message = reply.body["choices"][0]["message"]
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": _json_text(arguments)}}
                for id, name, arguments in calls
            ]
        if self.thinking:
            message["reasoning_content"] = self.thinking
        return reply

    def _responses(self, calls):
        output = []
        if self.thinking:
            summary = [{"type": "summary_text", "text": self.thinking}]
            output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE})
        if self.text:
            parts = [{"type": "output_text", "text": self.text, "annotations": []}]
            output.append(
                {"type": "message", "id": "m_1", "role": "assistant", "status": "completed", "content": parts}
            )
        for id, name, arguments in calls:
            output.append({"type": "function_call", "call_id": id, "name": name, "arguments": _json_text(arguments)})
        usage = {"input_tokens": 100, "output_tokens": 10}
        return Http(body={"status": "completed", "error": None, "output": output, "usage": usage})

    def _anthropic(self, calls):
        blocks = [{"type": "thinking", "thinking": self.thinking, "signature": SIGNATURE}] if self.thinking else []
        blocks += [{"type": "text", "text": self.text}] if self.text else []
        blocks += [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls]
        usage = {"input_tokens": 100, "output_tokens": 10}
        return Http(body={"content": blocks, "stop_reason": "tool_use" if calls else "end_turn", "usage": usage})


def _json_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def script(*turns):
    """A `reply` for a tool loop: the first turn whose calls have no results yet. It keeps no state between requests."""

    def reply(request):
        answered = len(request.tool_results)
        for turn in turns[:-1]:
            answered -= len(turn.calls)
            if answered < 0:
                return turn
        return turns[-1]

    return reply


def verdict(word, reason="Because."):
    return json.dumps({"reason": reason, "verdict": word}, ensure_ascii=False)


def score(value, reason="Because."):
    return json.dumps({"reason": reason, "score": value}, ensure_ascii=False)


class ModelServer(ThreadingHTTPServer):
    """Set `reply` to a function from a `Received` to text, a `Turn` or an `Http`. The default echoes the user."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received = []
        self.reply = lambda request: request.user
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def model(self, name="m", provider="openai", **settings):
        """The settings of a variant or a judge that uses this server."""
        return {"model": f"{provider}:{name}", "base_url": self.url, **settings}

    def to(self, model):
        return [request for request in self.received if request.model == model]

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # a client that was killed
            super().handle_error(request, address)

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        size = int(self.headers.get("Content-Length") or 0)
        request = Received(
            self.path, {key.lower(): value for key, value in self.headers.items()}, self.rfile.read(size)
        )
        if len(request.raw) < size:
            return
        self.server.received.append(request)
        reply = self.server.reply(request)
        reply = Turn(text=reply) if isinstance(reply, str) else reply
        self._send(reply.answering(request) if isinstance(reply, Turn) else reply)

    do_GET = do_PUT = do_CONNECT = do_POST

    def _send(self, reply):
        if reply.body is None:
            self.close_connection = True
            return
        body = json.dumps(reply.body).encode() if isinstance(reply.body, dict | list) else reply.body
        self.send_response(reply.status)
        length = {"Content-Length": len(body)} if isinstance(body, bytes) else {"Connection": "close"}
        for key, value in {"Content-Type": "application/json", **length, **reply.headers}.items():
            self.send_header(key, str(value))
        self.end_headers()
        for piece in [body] if isinstance(body, bytes) else body:
            self.wfile.write(piece)

    def log_message(self, *args):
        pass
