"""What seeing and reusing the calls of an agent on the OpenAI SDK costs, and what it saves, beside 0.2.0.

python -m benchmarks.agents [overhead] [push] [pushes]
"""

import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from statistics import median

from benchmarks.speed import MARKSCHEME, measure, old_release, report, workload

AGENT = """\
import openai

client = openai.OpenAI(base_url="{url}/v1", api_key="none")
PROMPTS = {prompts}


def answer(question):
    messages = [{{"role": "system", "content": PROMPTS[int(question.split()[1]) % 5] + " Be exact." * 100}}]
    for step in range({calls}):
        messages.append({{"role": "user", "content": f"Step {{step}}: {{question}}"}})
        text = client.chat.completions.create(model="gpt-6-luna", messages=messages).choices[0].message.content
        messages.append({{"role": "assistant", "content": text}})
    return text
"""


class Project:
    def __init__(self, work, program):
        self.work = work
        self.program = program
        self.prompts = ["Answer."] * 5  # each is sent for a fifth of the cases
        settings = {"cases": "cases.jsonl", "variants": {"agent": {"python": "agent:answer"}}}
        settings["graders"] = {"yes": {"check": "contains", "value": "yes"}}
        (work.folder / "markscheme.yaml").write_text(json.dumps(settings))
        (work.folder / ".gitignore").write_text(".markscheme\n__pycache__\n*.db*\n")
        self.git("init", "-q")

    def git(self, *args):
        who = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
        subprocess.run(["git", *who, *args], cwd=self.work.folder, check=True)

    def commit(self, calls=5):
        (self.work.folder / "agent.py").write_text(AGENT.format(url=self.work.url, prompts=self.prompts, calls=calls))
        (self.work.folder / "README.md").write_text(os.urandom(8).hex())
        self.git("add", "-A")
        self.git("commit", "-qm", "A change")

    def push(self):
        self.commit()
        return self.work.ours("--baseline", "git:HEAD~1", program=self.program)


@contextmanager
def project(program, latency=0.0):
    with workload(200, 8, latency) as work:
        made = Project(work, program)
        made.commit()
        yield made


def programs():
    return old_release(), MARKSCHEME


def cpu_seconds(command, folder):
    """Of the command and its workers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    measure(command, folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def overhead():
    """The CPU of 2,000 further paid calls, which leaves out what starting takes. 0.2.0 does not see the calls."""
    added = []
    for _ in range(3):
        per_call = []
        for program in programs():
            with project(program) as made:
                seconds = []
                for calls in (1, 11):
                    made.commit(calls)
                    seconds.append(cpu_seconds([program, "run", "--db", f"{calls}.db"], made.work.folder))
            per_call.append((seconds[1] - seconds[0]) / 2000 * 1000)
        added.append((per_call[1] - per_call[0], per_call[0]))
    ours, sdk = map(median, zip(*added, strict=True))
    yield f"CPU added to a paid call: {ours:.2f} ms, beside the SDK's own {sdk:.2f} ms (under 1)", ours < 1


def push():
    seconds = []
    for program in programs():
        with project(program, latency=0.2) as made:
            if program == MARKSCHEME:
                made.push()
            seconds.append(made.push().seconds)
    before, now = seconds
    said = f"{now:.1f} s, {now / before:.2f} times the {before:.1f} s of 0.2.0 (at most 0.2)"
    yield f"An unchanged push of 200 five-call cases on a warm store: {said}", now / before <= 0.2


def pushes():
    """Five touch no request, four a fifth of the cases, and one all. The store begins empty."""
    paid = []
    for program in programs():
        with project(program) as made:
            calls = 0
            for number, fifths in enumerate([[], [0], [], [1], [], range(5), [], [2], [], [3]]):
                for fifth in fifths:
                    made.prompts[fifth] = f"Answer, version {number}."
                calls += made.push().calls
        paid.append(calls)
    before, now = paid
    said = f"{now:,}, {now / before:.2f} times the {before:,} of 0.2.0 (at most 0.25)"
    yield f"Paid calls over ten pushes: {said}", now / before <= 0.25


if __name__ == "__main__":
    sys.exit(report([overhead, push, pushes]))
