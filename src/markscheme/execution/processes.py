"""Ends the processes that we start, with all that they started, also when this process is killed.

Start each with `start_new_session=True`, call `watch` at once, and call `end_tree` when it is no longer needed.
This file is also the program of the guard process, so it imports nothing of ours.
"""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading

_LOCK = threading.Lock()
_guard: subprocess.Popen[bytes] | None = None


def watch(pid: int) -> None:
    """Have the process and its descendants killed if this process ends before it calls `end_tree`."""
    global _guard
    with _LOCK:
        if _guard is None or _guard.poll() is not None:
            _guard = subprocess.Popen(
                [sys.executable, "-P", __file__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C and a closed terminal must not reach it
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
    _tell_guard(f"+{pid}\n")


def end_tree(pid: int) -> None:
    """Kill a process, its descendants and its process group. It may have ended already."""
    import psutil

    processes = []
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(pid)
        processes = [parent, *parent.children(recursive=True)]
    if sys.platform != "win32":  # the group also holds those whose parent has ended
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    _tell_guard(f"-{pid}\n")


def _tell_guard(line: str) -> None:
    if _guard and _guard.stdin:
        with contextlib.suppress(OSError, ValueError):
            _guard.stdin.write(line.encode())


@atexit.register
def _end_guard() -> None:
    if _guard:
        with contextlib.suppress(subprocess.TimeoutExpired):
            _guard.communicate(timeout=2)


def _forget_guard() -> None:
    """A forked child that kept the guard's input open would hide this process's end."""
    global _guard
    if _guard and _guard.stdin:
        _guard.stdin.close()
    _guard = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_guard)


def _guard_main() -> None:
    """The input ends when the parent does, however it dies."""
    watched = set()
    for line in sys.stdin:
        if line.startswith("+"):
            watched.add(int(line[1:]))
        else:
            watched.discard(int(line[1:]))
    for pid in watched:
        end_tree(pid)


if __name__ == "__main__":
    _guard_main()
