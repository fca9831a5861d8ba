// A scripted model, so that the example needs no key. `node stand-in.mjs PORT` serves it on loopback.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

function completion({ model, messages }) {
  const order = messages[1].content.match(/[AB]\d+/)?.[0];
  const last = messages.at(-1);
  let message = { role: "assistant", content: order ? `Order ${order} is on its way.` : "Which order do you mean?" };
  if (last.role === "tool") {
    message.content = `Order ${order} is ${last.content}.`;
  } else if (order && messages[0].content.includes("Look the order up")) {
    const call = { id: "call_1", type: "function", function: { name: "look_up", arguments: JSON.stringify({ order }) } };
    message = { role: "assistant", content: null, tool_calls: [call] };
  }
  const usage = { prompt_tokens: JSON.stringify(messages).length >> 2, completion_tokens: 12 };
  return { model, choices: [{ index: 0, message, finish_reason: message.tool_calls ? "tool_calls" : "stop" }], usage };
}

export async function standIn(url, request) {
  return Response.json(completion(JSON.parse(request.body)));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const server = createServer(async (request, response) => {
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(completion(await json(request))));
  });
  server.listen(Number(process.argv[2]), "127.0.0.1", () => console.log(`Serving on port ${server.address().port}.`));
}
