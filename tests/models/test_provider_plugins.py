"""Providers from another package, found through its entry points."""

import json
import os

import pytest
from dialects import CRITERION, EQUALS

MODULE = """
import os

from markscheme.models import ChatCompletions, Provider, Reply, Transient


class Gateway(ChatCompletions):
    key_env = "GATEWAY_KEY"
    url_env = "GATEWAY_URL"


class Flaky(Provider):
    tries = 0

    async def send(self, body):
        self.tries += 1
        if self.tries == 1:
            raise Transient("Busy.", retry_after=0.001)
        return Reply(body["messages"][-1]["content"], input_tokens=3, output_tokens=1)


class Judge(Provider):
    @classmethod
    def version(cls, model, root):
        return os.environ["JUDGE_VERSION"]

    async def send(self, body):
        return Reply('{"reason": "r", "verdict": "satisfied"}')


class Faulty(Provider):
    async def send(self, body):
        return body["oops"]
"""
ENTRY_POINTS = """[markscheme.providers]
gateway = acme:Gateway
flaky = acme:Flaky
judge = acme:Judge
faulty = acme:Faulty
broken = acme_missing:Broken
"""


@pytest.fixture
def command(folder):
    """Runs a command in a process that has the package `acme` installed."""
    folder.write("site/acme.py", MODULE)
    folder.write("site/acme-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    folder.write("site/acme-1.dist-info/entry_points.txt", ENTRY_POINTS)

    def run(*args, **variables):
        process = folder.spawn(*args, env=os.environ | {"PYTHONPATH": str(folder.path / "site"), **variables})
        out, err = process.communicate()
        assert "Traceback" not in err, err
        return process.returncode, out, err

    return run


def test_a_plug_in_is_retried_and_priced_and_a_broken_one_beside_it_does_no_harm(folder, server, command):
    variants = {"a": {"model": "gateway:m"}, "b": {"model": "flaky:m", "price": {"input": 1e6, "output": 0}}}
    folder.eval(2, variants=variants, graders=EQUALS)
    _, out, _ = command("run", "--json", GATEWAY_URL=server.url, GATEWAY_KEY="k")
    a, b = json.loads(out)["runs"]
    assert (a["cases"]["pass"], server.received[0].headers["authorization"]) == (2, "Bearer k")
    assert (b["cases"]["pass"], b["usage"]["failed"], b["usage"]["cost_usd"]) == (2, 1, 6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("provider", "status", "said"),
    [
        ("broken", 2, "`broken` of the package acme cannot be loaded"),
        ("faulty", 3, "`faulty` failed: KeyError: 'oops'"),
    ],
)
def test_a_plug_in_that_fails_is_named(folder, command, provider, status, said):
    folder.eval(1, variants={"v": {"model": f"{provider}:m"}}, graders=EQUALS)
    code, out, err = command("run")
    assert (code, said in " ".join((out + err).split())) == (status, True)


@pytest.mark.slow
def test_a_new_version_of_a_judge_is_another_judge(folder, command):
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": "a"})}, judge="judge:m", graders=CRITERION)
    runs = [json.loads(command("run", "--json", JUDGE_VERSION=version)[1])["runs"][0] for version in "112"]
    assert [run["usage"]["calls"] for run in runs] == [1, 0, 1]
    code, out, err = command("compare", runs[0]["id"], runs[2]["id"], JUDGE_VERSION="2")
    assert (code != 0, "judge" in out + err) == (True, True)
