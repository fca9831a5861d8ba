"""Run these as `.ci/offline pytest -m ray`."""

import signal
import socket

import pytest
from dialects import CRITERION, EQUALS, echo_and_approve, without_times
from processes import ended, started, wait_until

import markscheme
from benchmarks.local_cluster import NODE, local_cluster, require_no_way_out

AGENT = """
import os, pathlib, time

def note(what):
    import ray
    node = ray.get_runtime_context().get_node_id() if ray.is_initialized() else "driver"
    with open(LOG, "a") as log:
        print(what, node, file=log)

def answer(text):
    note("answer")
    time.sleep(0.03)
    if text == "q3": raise ValueError("bad 输入")
    if text == "q4": time.sleep(999)
    if text == "q5": return None
    end = pathlib.Path(__file__).with_name("end.txt").read_text()
    return {"answer": text + end, "evidence": [{"id": "e", "text": text}]}

async def awaited(text):
    note("awaited")
    return text

def check(case, attempt):
    note("check")
    return case.input == attempt.answer
"""


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as cluster:
        yield cluster


def write_agent(folder, code=AGENT):
    """Returns a function that gives the nodes on which each call so far was made."""
    log = folder.write("log", "")
    folder.write("agent.py", f"LOG = {str(log)!r}\n{code}")
    folder.write("end.txt", "")
    return lambda what: [line.split()[1] for line in log.read_text().splitlines() if line.startswith(f"{what} ")]


def exported(run):
    return without_times(markscheme.export(run))


def test_ray_is_not_started_where_there_is_a_network(monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(RuntimeError, match=r"\.ci/offline"):
        require_no_way_out()


@pytest.mark.ray
def test_results_on_two_nodes_equal_those_in_process(folder, server, cluster):
    server.reply = echo_and_approve
    nodes = write_agent(folder)
    variants = {"v": {"python": "agent:answer", "timeout": 3}, "w": {"python": "agent:awaited"}}
    graders = EQUALS | CRITERION | {"mine": {"check": "python", "value": "agent:check"}}
    folder.eval(60, variants=variants, judge=server.model("judge"), graders=graders)
    with started(folder, "run", "--json", "--ray", cluster.address) as process:
        there = ended(process).json["runs"]
    assert len(set(nodes("answer"))) == 2
    assert "driver" not in nodes("answer") + nodes("awaited") + nodes("check")

    here = markscheme.run(fresh=True).runs
    assert [run.cases["fail"] for run in here] == [3, 0]
    assert [exported(run["id"]) for run in there] == [exported(run.id) for run in here]


@pytest.mark.ray
def test_keys_and_the_store_stay_with_the_driver_which_calls_the_models(folder, server, cluster):
    server.reply = echo_and_approve
    folder.write(".env", "JUDGE_KEY=sk-0123456789abcdefghij\n")
    folder.write(".gitignore", "private.txt\n")
    folder.write("private.txt", "")
    code = """
import os
def answer(text):
    sought = (".env", ".markscheme", "private.txt", "JUDGE_KEY", "agent.py")
    return str([name for name in sought if name in [*os.listdir(), *os.environ]])
"""
    write_agent(folder, code)
    judge = server.model("judge", api_key_env="JUDGE_KEY")
    folder.eval(1, variants={"v": {"python": "agent:answer"}}, judge=judge, graders=CRITERION)
    with started(folder, "run", "--ray", cluster.address) as process:
        assert ended(process).code == 0
    assert folder.lines("v")["c0"]["answer"] == "['agent.py']"
    assert server.received[0].headers["authorization"] == "Bearer sk-0123456789abcdefghij"


@pytest.mark.ray
def test_code_that_a_worker_cannot_import_stops_the_run_and_fails_no_case(folder, cluster):
    folder.write(".env", "AGENT_KEY=1\n")
    write_agent(folder, "import os\nKEY = os.environ['AGENT_KEY']\ndef answer(text): return text")
    folder.eval(5, variants={"v": {"python": "agent:answer"}}, graders=EQUALS)
    with started(folder, "run", "--json", "--ray", cluster.address) as process:
        ran = ended(process)
    assert (ran.code, ran.json["runs"][0]["cases"]["fail"]) == (3, 0)
    assert "AGENT_KEY" in ran.json["stopped"]


@pytest.mark.ray
def test_a_function_that_kills_its_worker_or_returns_what_cannot_travel_harms_only_its_attempt(folder, cluster):
    code = """
import os, threading
def answer(text):
    if text == "q0": os._exit(1)
    return {"answer": text, "final_state": threading.Lock()} if text == "q1" else text
"""
    write_agent(folder, code)
    folder.eval(3, variants={"v": {"python": "agent:answer"}}, graders=EQUALS)
    with started(folder, "run", "--json", "--ray", cluster.address) as process:
        assert ended(process).json["runs"][0]["problems"] == {"worker_lost": 1}
    assert [line["verdict"] for line in markscheme.export("v")] == ["pending", "fail", "pass"]


@pytest.mark.ray
def test_sigterm_ends_a_run_on_the_cluster_tidily(folder, cluster):
    nodes = write_agent(folder)
    folder.eval(
        [{"id": "c", "input": "q4", "expected": ""}], variants={"v": {"python": "agent:answer"}}, graders=EQUALS
    )
    with started(folder, "run", "--ray", cluster.address) as process:
        wait_until(lambda: nodes("answer"), process)
        process.send_signal(signal.SIGTERM)
        ran = ended(process)
    assert (ran.code, "--resume" in ran.err, markscheme.runs()[0].status) == (3, True, "stopped")


@pytest.mark.ray
def test_killing_a_worker_node_mid_run_changes_no_result(folder, cluster):
    (doomed,) = cluster.worker_nodes
    # The doomed node never ends its fourth call, so one is sure to be lost with it.
    stall = f"""
def stalling(text):
    note("answer")
    if open(LOG).read().count("answer {doomed.node_id}") == 4 and os.environ.get("RAY_JOB_ID"):
        import ray
        if ray.get_runtime_context().get_node_id() == "{doomed.node_id}": time.sleep(999)
    time.sleep(0.05)
    return text if "7" not in text else "wrong"
"""
    nodes = write_agent(folder, AGENT + stall)
    folder.eval(150, variants={"v": {"python": "agent:stalling"}}, graders=EQUALS)
    with started(folder, "run", "--json", "--ray", cluster.address) as process:
        wait_until(lambda: nodes("answer").count(doomed.node_id) == 4, process)
        cluster.remove_node(doomed, allow_graceful=False)
        result = ended(process).json
    (there,) = result["runs"]
    assert result["stopped"] is None
    assert len(nodes("answer")) > 150
    cluster.add_node(**NODE)
    assert exported(there["id"]) == exported(markscheme.run().runs[0].id)


@pytest.mark.ray
@pytest.mark.parametrize("address", ["127.0.0.1:9", "127.0.0.1:port", "127.0.0.1"])
def test_an_address_with_no_cluster_is_refused(folder, cluster, address):
    write_agent(folder)
    folder.eval(1, variants={"v": {"python": "agent:answer"}}, graders=EQUALS)
    with started(folder, "run", "--ray", address) as process:
        ran = ended(process)
    assert (ran.code, f"Cannot use the Ray cluster at {address}" in ran.err) == (2, True)


@pytest.mark.ray
def test_model_calls_on_other_nodes_are_counted_capped_and_reused(folder, server, cluster):
    code = f"""
import httpx2
client = httpx2.Client()
def answer(text):
    body = {{"model": "m", "messages": [{{"role": "user", "content": text}}]}}
    return client.post("{server.url}/chat/completions", json=body).json()["choices"][0]["message"]["content"]
"""
    folder.write("agent.py", code)
    folder.eval(
        20, variants={"v": {"python": "agent:answer"}}, graders=EQUALS, prices={"m": {"input": 100, "output": 0}}
    )
    with started(folder, "run", "--json", "--ray", cluster.address, "--budget", "0.105") as process:
        assert "budget" in ended(process).json["stopped"]
    assert len(server.received) == 10
    with started(folder, "run", "--json", "--ray", cluster.address) as process:
        (run,) = ended(process).json["runs"]
    assert (run["usage"]["calls"], run["usage"]["reused"], run["cases"]["pass"]) == (10, 10, 20)
