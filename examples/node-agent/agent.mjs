// An order desk on the `openai` package. It reads a question on standard input, and prints its answer.
import { readFileSync } from "node:fs";
import OpenAI from "openai";
import { standIn } from "./stand-in.mjs";

const ORDERS = { A17: "shipped", A23: "delayed", B40: "delivered", B52: "cancelled" };
const parameters = { type: "object", properties: { order: { type: "string" } }, required: ["order"] };
const tools = [{ type: "function", function: { name: "look_up", description: "Gives an order's status.", parameters } }];

const client = new OpenAI(process.env.OPENAI_API_KEY ? {} : { apiKey: "none", fetch: standIn });
const messages = [
  { role: "system", content: readFileSync(process.argv[2], "utf8") },
  { role: "user", content: readFileSync(0, "utf8") },
];

while (true) {
  const reply = await client.chat.completions.create({ model: "gpt-6-luna", messages, tools });
  const { message } = reply.choices[0];
  if (!message.tool_calls?.length) {
    console.log(message.content);
    break;
  }
  messages.push(message);
  for (const call of message.tool_calls) {
    const { order } = JSON.parse(call.function.arguments);
    messages.push({ role: "tool", tool_call_id: call.id, content: ORDERS[order] ?? "unknown" });
  }
}
