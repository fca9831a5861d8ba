"""Chooses where each call of a user's function runs."""

from pathlib import Path

from markscheme.execution.versions.version import Versions
from markscheme.execution.workers.threads import ThreadRunner
from markscheme.usercode import FunctionCall, FunctionResult, FunctionRunner, running_version


class Functions:
    """In a worker process of the running version. A callable that only this process has runs in a thread."""

    def __init__(self, root: Path, ray_address: str | None = None) -> None:
        self._root = root
        self._threads = ThreadRunner(root)
        self._own_versions: Versions | None = None  # for a command that runs no variant
        self._cluster: FunctionRunner | None = None
        self.parallel = ray_address is not None
        if ray_address is not None:
            from markscheme.execution.workers.cluster import RayRunner

            self._cluster = RayRunner(ray_address, root)

    async def call(self, call: FunctionCall) -> FunctionResult:
        version = running_version()
        if version is None:
            self._own_versions = self._own_versions or Versions(self._root)
            version = self._own_versions.here
        if self._cluster and version.is_in_place:  # the cluster has today's files only
            return await self._cluster.call(call)
        if version.in_worker(call.function):
            return await version.call(call)
        return await self._threads.call(call)

    def close(self) -> None:
        for runner in (self._threads, self._own_versions, self._cluster):
            if runner:
                runner.close()
