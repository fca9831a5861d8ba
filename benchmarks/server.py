"""A model server on loopback that costs little CPU. It prints its address, and counts calls at /calls."""

import asyncio
import json
import socket
import sys

from aiohttp import web

SCORE = json.dumps({"reason": "It answers the question.", "score": "pass"})
GRADING = json.dumps({"reason": "It answers the question.", "pass": True, "score": 1.0})


def message(body):
    if tools := body.get("tools"):  # pydantic-evals takes its judge's verdict as a tool call
        call = {"id": "1", "type": "function", "function": {"name": tools[0]["function"]["name"], "arguments": GRADING}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    text = SCORE if body["model"] == "judge" else f"The answer to “{body['messages'][-1]['content']}” is yes."
    return {"role": "assistant", "content": text}


def main(latency):
    calls = 0

    async def complete(request):
        nonlocal calls
        calls += 1
        body = await request.json()
        if latency:
            await asyncio.sleep(latency)
        choice = {"index": 0, "finish_reason": "stop", "message": message(body)}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        reply = {"id": "1", "object": "chat.completion", "created": 1, "model": body["model"]}
        return web.json_response(reply | {"choices": [choice], "usage": usage})

    async def count(request):
        return web.json_response(calls)

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/calls", count)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)


if __name__ == "__main__":
    main(float(sys.argv[1]))
