"""An agent that is written with OpenAI's SDK, and has its prompt in its code."""

AGENT = """\
import openai

client = openai.OpenAI(base_url={url!r}, api_key="unused")


def answer(text):
    system = {system!r} + f"\\nThe ticket is about {{text}}."
    tool = {{"type": "function", "function": {{"name": "find", "description": {tool!r}}}}}
    messages = [{{"role": "system", "content": system}}, {{"role": "user", "content": text}}]
    reply = client.chat.completions.create(model={model!r}, messages=messages, tools=[tool]).choices[0].message.content
    return {result}
"""
SETTINGS = {
    "variants": {"v": {"python": "agent:answer"}},
    "graders": {"same": {"check": "equals"}},
    "prices": {name: {"input": 100, "output": 0} for name in ("big", "small")},  # a cent for each call
}


def write_agent(folder, server, system, tool="Finds an order.", model="big", result="reply"):
    folder.write("agent.py", AGENT.format(url=server.url, system=system, tool=tool, model=model, result=result))
