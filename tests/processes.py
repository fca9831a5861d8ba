"""Helpers for tests that run the command line as a real process."""

import os
import resource
import time
from contextlib import contextmanager

from folders import Ran

# Only so that a fault fails its test instead of hanging it. No test measures time.
PATIENCE = 120


@contextmanager
def started(folder, *args, limits=None, **options):
    """`limits` maps a resource to its cap."""

    def cap():
        for kind, most in (limits or {}).items():
            resource.setrlimit(kind, (most, most))

    # OpenBLAS reserves address space for each core, which would count against a cap on memory.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with folder.spawn(*args, **{"preexec_fn": cap if limits else None, "env": env, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process):
    out, err = process.communicate(timeout=PATIENCE)
    assert "Traceback" not in err, err
    return Ran(process.returncode, out, err)


def wait_until(happened, process):
    deadline = time.monotonic() + PATIENCE
    while not happened():
        assert process.poll() is None or happened(), process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)
