import random
import re
import resource
import shutil
import subprocess
import threading
import time
import urllib.request
import zlib
from collections import Counter
from contextlib import closing, contextmanager

from dialects import CRITERION, EQUALS, TRANSIENT, judged_answer, stored, without_times
from model_server import verdict
from processes import PATIENCE, ended, started, wait_until

import markscheme


def honest(request):
    if request.model == "judge":
        return verdict("satisfied" if zlib.crc32(judged_answer(request).encode()) % 5 else "unsatisfied")
    return "wrong" if request.model == "new" and request.user.endswith(("3", "7")) else request.user


def test_a_server_that_fails_three_calls_in_ten_changes_no_verdict(folder, server):
    variants = {name: server.model(name) for name in ("old", "new")}
    folder.eval(60, variants=variants, judge=server.model("judge"), graders=EQUALS | CRITERION)
    server.reply = honest
    calm = markscheme.run()
    tries, seen = Counter(), []

    def flaky(request):
        tries[request.raw] += 1
        if random.Random(request.raw + bytes(tries[request.raw])).random() >= 0.3:
            return honest(request)
        seen.append(list(TRANSIENT)[len(seen) % len(TRANSIENT)])
        return TRANSIENT[seen[-1]]()

    server.reply = flaky
    with started(folder, "run", "--fresh", "--json", "--concurrency", 64) as process:
        rough = ended(process).json
    assert set(seen) == set(TRANSIENT)
    assert sum(run["usage"]["failed"] for run in rough["runs"]) == len(seen)
    assert rough["comparisons"][0]["verdict"] == calm.verdict == "regressed"
    for run in calm.runs:
        assert without_times(markscheme.export(run.variant)) == without_times(markscheme.export(run.id))


@contextmanager
def cramped(path):
    """A small disk, or else a cap on the size of files. Yields a process's limits, and a function that makes room."""
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield {resource.RLIMIT_FSIZE: 1_000_000}, lambda: None
        return
    try:
        yield None, lambda: subprocess.run(["mount", "-o", "remount,size=50m", path], check=True)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def test_a_full_disk_stops_the_run_clearly_and_loses_nothing_committed(folder, server):
    server.reply = lambda request: request.user + " " * 5000
    folder.eval(120, variants={"v": server.model()}, graders=EQUALS)
    with cramped(folder.path / ".markscheme") as (limits, make_room):
        with started(folder, "run", "--concurrency", 2, limits=limits) as process:
            ran = ended(process)
        assert ran.code == 3
        assert "the disk is probably full" in ran.out + ran.err
        assert "--resume" in ran.err

        make_room()
        ((kept,),) = stored(folder, "SELECT count(*) FROM calls")
        assert 0 < len(server.received) - 2 <= kept < 120
        server.received.clear()
        assert markscheme.run(resume=True).runs[0].cases["pass"] == 120
        assert len(server.received) == 120 - kept


def test_two_runs_and_the_web_app_share_one_store(folder, server):
    both, first = threading.Barrier(2, timeout=PATIENCE), set()

    def reply(request):
        if request.model not in first:  # neither run gets going until the other has begun
            first.add(request.model)
            both.wait()
        return request.user

    server.reply = reply
    folder.eval(80, variants={name: server.model(name) for name in "ab"}, graders=EQUALS)
    log = folder.write("serve.log", "")
    with (
        log.open("w") as file,
        started(folder, "serve", "--port", 0, stdout=file, stderr=file) as app,
        started(folder, "run", "--variant", "a", "--json", "--concurrency", 1) as a,
        started(folder, "run", "--variant", "b", "--json", "--concurrency", 1) as b,
    ):
        wait_until(lambda: "http://127.0.0.1" in log.read_text(), app)
        address = re.search(r"http://127\.0\.0\.1:\d+\S*", log.read_text())[0]
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())

        def page():
            with closing(browser.open(address, timeout=PATIENCE)) as response:  # it raises on any error
                return response.read().decode()

        while a.poll() is None or b.poll() is None:
            page()
            time.sleep(0.1)
        runs = [ended(process).json["runs"][0] for process in (a, b)]
        assert [run["cases"]["pass"] for run in runs] == [80, 80]
        assert all(run["id"] in page() for run in runs)
    assert "Traceback" not in log.read_text()
