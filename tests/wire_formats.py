"""A model's turn as each API writes it, whole or streamed, with every field that the makers' SDKs need."""

import base64
import itertools
import json
import struct
import zlib

from model_server import Http

_ids = itertools.count(1)


def api_of(request):
    path = request.path.partition("?")[0]
    for end, api in (("Content", "gemini"), ("/responses", "responses"), ("/embeddings", "embeddings")):
        if path.endswith(end):
            return api
    return "converse" if "/converse" in path else "anthropic" if "/messages" in path or "/invoke" in path else "chat"


def answered(request, text="", call=None, model="served-1"):
    """`call` is a tool's name and its arguments. Each reply has 100 tokens in and 10 out."""
    streamed = request.body.get("stream") or "stream" in request.path.rpartition("/")[2]
    writer = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini, "converse": _converse}
    if api_of(request) == "embeddings":
        data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
        return Http(body={"object": "list", "model": model, "data": data, "usage": {"prompt_tokens": 100}})
    whole, events = writer[api_of(request)](request, text, call, model, f"id_{next(_ids)}")
    if not streamed:
        return Http(body=whole)
    if request.path.startswith("/model/"):
        frames = [_aws_frame(event, is_chunk="/invoke" in request.path) for event in events]
        return Http(body=b"".join(frames), headers={"Content-Type": "application/vnd.amazon.eventstream"})
    lines = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event, ensure_ascii=False)}\n\n"
        for event in events
    ]
    lines += ["data: [DONE]\n\n"] if api_of(request) == "chat" else []
    return Http(body=iter([line.encode() for line in lines]), headers={"Content-Type": "text/event-stream"})


def _halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


def _chat(request, text, call, model, id):
    head = {"id": id, "created": 1, "model": model}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    message = {"role": "assistant", "content": text or None}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _halves(text))]
    if call:
        arguments = json.dumps(call[1])
        message["tool_calls"] = [{"id": id, "type": "function", "function": {"name": call[0], "arguments": arguments}}]
        opening = {"index": 0, "id": id, "type": "function", "function": {"name": call[0], "arguments": ""}}
        deltas.append({"tool_calls": [opening]})
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in _halves(arguments)]
    finish = "tool_calls" if call else "stop"
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [choice]} for choice in choices]
    if (request.body.get("stream_options") or {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, events


def _responses(request, text, call, model, id):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": f"m_{id}", "role": "assistant", "status": "completed", "content": [part]}
    if call:
        item = {"type": "function_call", "id": f"f_{id}", "call_id": id, "name": call[0], "status": "completed"}
        item["arguments"] = json.dumps(call[1])
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {"id": f"resp_{id}", "object": "response", "created_at": 1, "model": model, "status": "completed"}
    whole |= {"output": [item], "usage": usage, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0, "logprobs": []}
    events = [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *({"type": "response.output_text.delta", "delta": piece, **place} for piece in _halves(text)),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _anthropic(request, text, call, model, id):
    block = (
        {"type": "tool_use", "id": id, "name": call[0], "input": call[1]} if call else {"type": "text", "text": text}
    )
    deltas = [{"type": "text_delta", "text": piece} for piece in _halves(text)]
    if call:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _halves(json.dumps(call[1]))]
    stop = "tool_use" if call else "end_turn"
    head = {"id": id, "type": "message", "role": "assistant", "model": model}
    opening = head | {"content": [], "stop_reason": None, "usage": {"input_tokens": 100, "output_tokens": 1}}
    empty = block | ({"input": {}} if call else {"text": ""})
    events = [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    ]
    return head | {"content": [block], "stop_reason": stop, "usage": {"input_tokens": 100, "output_tokens": 10}}, events


def _gemini(request, text, call, model, id):
    def body(parts, **end):
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 6, "thoughtsTokenCount": 4}
        candidate = {"content": {"role": "model", "parts": parts}, **end}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}

    if call:
        whole = body([{"functionCall": {"name": call[0], "args": call[1]}}], finishReason="STOP")
        return whole, [whole]
    *first, last = _halves(text)
    events = [*(body([{"text": piece}]) for piece in first), body([{"text": last}], finishReason="STOP")]
    return body([{"text": text}], finishReason="STOP"), events


def _converse(request, text, call, model, id):
    usage = {"usage": {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}, "metrics": {"latencyMs": 1}}
    stop = {"stopReason": "tool_use" if call else "end_turn"}
    block = {"toolUse": {"toolUseId": id, "name": call[0], "input": call[1]}} if call else {"text": text}
    deltas = [{"text": piece} for piece in _halves(text)]
    events = [{"messageStart": {"role": "assistant"}}]
    if call:
        start = {"toolUse": {"toolUseId": id, "name": call[0]}}
        events.append({"contentBlockStart": {"contentBlockIndex": 0, "start": start}})
        deltas = [{"toolUse": {"input": piece}} for piece in _halves(json.dumps(call[1]))]
    events += [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": delta}} for delta in deltas]
    events += [{"contentBlockStop": {"contentBlockIndex": 0}}, {"messageStop": stop}, {"metadata": usage}]
    return {"output": {"message": {"role": "assistant", "content": [block]}}, **stop, **usage}, events


def _aws_frame(event, is_chunk):
    if is_chunk:
        event = {"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}}
    ((name, payload),) = event.items()
    headers = b""
    for header, value in ((":event-type", name), (":content-type", "application/json"), (":message-type", "event")):
        headers += bytes([len(header)]) + header.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))
