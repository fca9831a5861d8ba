"""A model server on loopback, which speaks OpenAI's chat completions and does whatever a test tells it to."""

import json
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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
        return self.body["messages"][-1]["content"]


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


def verdict(word, reason="Because."):
    return json.dumps({"reason": reason, "verdict": word}, ensure_ascii=False)


def score(value, reason="Because."):
    return json.dumps({"reason": reason, "score": value}, ensure_ascii=False)


class ModelServer(ThreadingHTTPServer):
    """Set `reply` to a function from a `Received` to text or an `Http`. By default it echoes the user's message."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received = []
        self.reply = lambda request: request.user
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def model(self, name="m", **settings):
        """The settings of a variant or a judge that uses this server."""
        return {"model": f"openai:{name}", "base_url": self.url, **settings}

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
        self._send(completion(reply) if isinstance(reply, str) else reply)

    do_GET = do_PUT = do_POST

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
