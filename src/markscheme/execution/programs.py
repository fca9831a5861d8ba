"""Runs the user's commands: with a HOME of their own, under a time limit, and with their model calls passed on."""

import asyncio
import contextlib
import dataclasses
import os
import shutil
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

from markscheme.core import limits
from markscheme.execution.calls import CallScope
from markscheme.execution.processes import end_tree, watch
from markscheme.execution.user_calls import Running, UserCalls
from markscheme.execution.workers.interception import Watch
from markscheme.execution.workspaces import Workspaces, remove_folder
from markscheme.models.services import Program, ProgramResult
from markscheme.usercode import running_version

if TYPE_CHECKING:
    from markscheme.execution.loopback import Loopback

_ENDING_BYTES = 4000  # of standard error


class Programs:
    def __init__(self, root: Path, user_calls: UserCalls, workspaces: Workspaces) -> None:
        self._root = root
        self._user_calls = user_calls
        self._workspaces = workspaces
        self._loopback: Loopback | None = None

    async def run(self, program: Program, scope: CallScope) -> ProgramResult:
        version = running_version()
        root = version.root if version else self._root
        async with contextlib.AsyncExitStack() as stack:
            folder = scope.workspace or root
            if program.checks:
                files = root / program.files if program.files else None
                folder = await stack.enter_async_context(self._workspaces.after(program.checks, files))
            if scope.home is None:  # the turns of a conversation share one
                scope.home = self._workspaces.new_place()
                if not scope.is_attempt:
                    stack.push_async_callback(remove_folder, scope.home)

            environment = dict(version.environment() if version else os.environ)
            environment = {name: value for name, value in environment.items() if not _is_in_home(name)}
            environment |= {"HOME": str(scope.home), "USERPROFILE": str(scope.home), "PWD": str(folder)}
            argv = [_located(word, root, folder) for word in program.argv]

            async def start(running: Running) -> ProgramResult:
                return await self._watched(program, argv, folder, environment, running)

            result, running = await self._user_calls.watch(scope, start)
        scope.reached_out = True
        if running.outages:  # any other call in flight is being paid for, so its reply is waited for and kept
            running.cancel_calls()
        running.check_not_held_up(program.timeout if result.timed_out else None)
        if running.used and result.latency_ms > program.timeout * 1000:  # it was in time only as replies were reused
            return ProgramResult(timed_out=True, latency_ms=result.latency_ms)
        return result

    async def _watched(
        self, program: Program, argv: list[str], folder: Path, environment: dict[str, str], running: Running
    ) -> ProgramResult:
        if self._loopback is None:
            from markscheme.execution.loopback import Loopback

            self._loopback = Loopback(self._user_calls)
        clock = Watch(running.id, self._user_calls.channel)
        async with self._loopback.addresses(running, clock, environment) as addresses:
            began = clock.seconds()
            result = await _run(program, argv, folder, environment | addresses)
        return dataclasses.replace(result, latency_ms=(clock.seconds() - began) * 1000)

    async def close(self) -> None:
        if self._loopback:
            await self._loopback.close()


def _is_in_home(name: str) -> bool:
    return name.startswith("XDG_") and name.endswith("_HOME")


def _located(word: str, root: Path, folder: Path) -> str:
    """In a workspace, a word that names a file of the eval's folder, such as the agent's script, still means that."""
    if folder != root and os.path.isfile(root / word) and not os.path.lexists(folder / word):  # noqa: PTH113
        return str(root / word)
    return word


class _Output(asyncio.SubprocessProtocol):
    """Keeps standard output up to the limit, and the end of standard error."""

    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.is_too_long = False
        self.exited = asyncio.Event()  # or has written too much
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-_ENDING_BYTES:]
        elif len(self.stdout) + len(data) <= limits.REPLY_BYTES:
            self.stdout += data
        else:
            self.is_too_long = True
            self.exited.set()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()


async def _run(program: Program, argv: list[str], folder: Path, environment: dict[str, str]) -> ProgramResult:
    found = argv[0] if os.sep in argv[0] else shutil.which(argv[0], path=environment.get("PATH"))
    try:
        transport, output = await asyncio.get_running_loop().subprocess_exec(
            _Output,
            found or argv[0],
            *argv[1:],
            stdin=subprocess.PIPE,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        return ProgramResult(not_started=f"`{program.argv[0]}` cannot be started: {error.strerror}.")

    watch(transport.get_pid())
    timed_out = False
    try:
        stdin = transport.get_pipe_transport(0)
        assert isinstance(stdin, asyncio.WriteTransport)
        stdin.write(program.stdin.encode("utf-8", "replace"))
        stdin.close()
        await asyncio.wait_for(output.exited.wait(), program.timeout)
    except TimeoutError:
        timed_out = True
    finally:
        end_tree(transport.get_pid())  # also what it left running, which may hold its output open
        with contextlib.closing(transport), contextlib.suppress(TimeoutError):
            await asyncio.wait_for(output.closed.wait(), 2)
    return ProgramResult(
        status=transport.get_returncode(),
        stdout=output.stdout.decode("utf-8-sig", "replace"),
        stderr=output.stderr.decode("utf-8", "replace"),
        timed_out=timed_out,
        is_too_long=output.is_too_long,
    )
