"""Input past a limit is refused in a process that has too little memory and CPU time to do anything else."""

import itertools
import resource
import zlib

import pytest
from dialects import EQUALS
from model_server import Http
from processes import ended, started

from markscheme.core import limits

CAPS = {resource.RLIMIT_AS: 1_200_000_000, resource.RLIMIT_CPU: 25}


def run_capped(folder):
    with started(folder, "run", "--concurrency", 1, limits=CAPS) as process:
        return ended(process)


def endless_gzip():
    packer = zlib.compressobj(wbits=31)
    while True:
        yield packer.compress(b" " * 10_000_000) + packer.flush(zlib.Z_SYNC_FLUSH)


def test_an_answer_a_reply_or_a_search_past_its_limit_costs_only_its_own_attempt(folder, server):
    replies = {
        "endless": lambda: Http(200, itertools.repeat(b" " * 1_000_000)),
        "endless error": lambda: Http(400, itertools.repeat(b" " * 1_000_000)),
        "packed": lambda: Http(200, endless_gzip(), {"Content-Encoding": "gzip"}),
        "long": lambda: "x" * (limits.ANSWER_CHARS + 1),
        "backtracks": lambda: "a" * 60 + "!",
        "fine": lambda: "aa",
    }
    server.reply = lambda request: replies[request.body.get("input") or request.user]()
    variants = {
        "model": server.model(),
        "service": {"http": {"url": server.url, "answer": "body.choices[0].message.content"}},
    }
    cases = [{"id": name, "input": name} for name in replies]
    graders = {"only_a": {"check": "regex", "value": "^(a|aa)+$"}}
    folder.eval(cases, variants=variants, graders=graders, gate={"confirm": False})
    assert run_capped(folder).code == 3
    for lines in map(folder.lines, variants):
        for name in ("endless", "packed", "endless error"):
            assert f"over the limit of {limits.REPLY_BYTES:,} bytes" in lines[name]["error"]
        assert f"the limit is {limits.ANSWER_CHARS:,}" in lines["long"]["error"]
        assert lines["backtracks"]["judgments"]["only_a"]["problem"] == "regex_timeout"
        assert lines["fine"]["verdict"] == "pass"


@pytest.mark.parametrize(
    "prompt",
    [
        "{{ input * 9999999999 }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}{{ input }}",
        "{% for a in range(99999) %}{{ input * 999999 }}{% endfor %}",
        "{% set n = namespace(s=input) %}{% for a in range(64) %}{% set n.s = n.s ~ n.s %}{% endfor %}{{ n.s }}",
    ],
    ids=["repeats", "loops", "prints", "doubles"],
)
def test_a_template_that_runs_away_is_refused_before_any_call(folder, server, prompt):
    folder.eval(1, variants={"v": server.model(prompt=prompt)}, graders=EQUALS)
    ran = run_capped(folder)
    assert (ran.code, server.received) == (2, [])
    assert "limit of" in ran.err
