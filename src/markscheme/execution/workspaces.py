"""Each attempt's own copy of a folder, and its diff. From the diff, the copy can be made again for a later check."""

import asyncio
import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from pathlib import Path

from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.secrets import holds_a_secret
from markscheme.core.text import shorten
from markscheme.core.values import Attempt, WorkspaceRecord

# What tools leave behind. A check sees them, and the diff does not.
_NOT_IN_DIFF = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".venv")


@dataclass(frozen=True)
class AttemptWorkspace:
    place: Path  # holds the folder, and the git data behind its diff
    record: WorkspaceRecord

    @property
    def folder(self) -> Path:
        return self.place / "workspace"


class Workspaces:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._top: tempfile.TemporaryDirectory[str] | None = None
        self._kept: dict[str, AttemptWorkspace] = {}

    def new_place(self) -> Path:
        if self._top is None:
            self._top = tempfile.TemporaryDirectory(prefix="markscheme-", ignore_cleanup_errors=True)
        return Path(tempfile.mkdtemp(dir=self._top.name)).resolve()

    async def open(self, root: Path, source: str, hidden: Collection[str]) -> AttemptWorkspace:
        """It lasts until `remove`. `hidden` are the folders of the checks' files, from the eval's folder."""
        workspace = await asyncio.to_thread(_copied, self.new_place(), root, source, hidden)
        self._kept[workspace.record["id"]] = workspace
        return workspace

    async def diff(self, workspace: AttemptWorkspace) -> str:
        return await asyncio.to_thread(_diff, workspace)

    async def remove(self, id: str) -> None:
        workspace = self._kept.pop(id, None)
        if workspace:
            await remove_folder(workspace.place)

    @contextlib.asynccontextmanager
    async def after(self, attempt: Attempt, files: Path | None) -> AsyncIterator[Path]:
        """A copy of what the attempt left, with `files` over it, so that one check cannot change another's result."""
        place = self.new_place()
        try:
            await asyncio.to_thread(self._fill, place, attempt, files)
            yield place / "workspace"
        finally:
            await remove_folder(place)

    def _fill(self, place: Path, attempt: Attempt, files: Path | None) -> None:
        folder = place / "workspace"
        record = attempt.workspace
        try:
            if record is None:
                folder.mkdir()
            elif record["id"] in self._kept:
                shutil.copytree(self._kept[record["id"]].folder, folder, symlinks=True, ignore=_special_files)
            else:
                self._rebuild(place, record, attempt.diff or "")
            if files:
                _copy_over(files, folder)
        except (OSError, MarkschemeError) as error:
            raise Pending("check_failed", f"The workspace cannot be made: {shorten(str(error), 300)}") from None

    def _rebuild(self, place: Path, record: WorkspaceRecord, diff: str) -> None:
        if _copied(place, self._root, record["source"], record["hidden"]).record["tree"] != record["tree"]:
            raise MarkschemeError(f"{record['source']} has changed since this attempt. Run the variant again.")
        if diff:
            _git(place, "apply", "--whitespace=nowarn", input=diff)

    def close(self) -> None:
        if self._top:
            self._top.cleanup()


async def remove_folder(folder: Path) -> None:
    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


def _copied(place: Path, root: Path, source: str, hidden: Collection[str]) -> AttemptWorkspace:
    left_out = {(root / name).resolve() for name in hidden}

    def skipped(parent: str, names: list[str]) -> list[str]:
        ours = [name for name in names if name == ".markscheme" or Path(parent, name) in left_out]
        return [*ours, *_special_files(parent, names)]

    try:
        shutil.copytree((root / source).resolve(), place / "workspace", symlinks=True, ignore=skipped)
    except OSError as error:
        raise MarkschemeError(f"The workspace {source} cannot be copied: {shorten(str(error), 300)}") from None
    _git(place, "init", "--quiet", "--template=")
    return AttemptWorkspace(
        place, {"id": secrets.token_hex(8), "source": source, "hidden": sorted(hidden), "tree": _tree(place)}
    )


def _special_files(parent: str, names: list[str]) -> list[str]:
    """Sockets and pipes, which cannot be copied."""
    paths = (Path(parent, name) for name in names)
    return [path.name for path in paths if not (path.is_symlink() or path.is_file() or path.is_dir())]


def _copy_over(files: Path, folder: Path) -> None:
    """Whatever the attempt left under the same name goes first: through a link, the copy would write elsewhere."""
    for item in files.iterdir():
        target = folder / item.name
        if target.is_symlink() or target.is_file():
            target.unlink()
        if item.is_dir():
            target.mkdir(exist_ok=True)
            _copy_over(item, target)
        else:
            shutil.rmtree(target, ignore_errors=True)
            shutil.copy2(item, target)


def _tree(place: Path) -> str:
    excluded = [f":(exclude,glob)**/{name}/**" for name in _NOT_IN_DIFF]
    _git(place, "add", "--all", "--force", "--", ".", *excluded)
    return _git(place, "write-tree").strip()


def _diff(workspace: AttemptWorkspace) -> str:
    workspace.folder.mkdir(exist_ok=True)  # the attempt may have deleted it
    trees = workspace.record["tree"], _tree(workspace.place)
    # A binary patch is compressed, so the store could not take a key out of it. Such a file is only named.
    private = _binary_files_with_a_key(workspace, trees)
    others = [f":(exclude,literal){name}" for name in private]
    diff = _git(workspace.place, "diff-tree", "--patch", "--binary", *trees, "--", *others)
    for name in private:
        diff += _git(workspace.place, "diff-tree", "--patch", *trees, "--", f":(literal){name}")
    return diff


def _binary_files_with_a_key(workspace: AttemptWorkspace, trees: tuple[str, str]) -> list[str]:
    changes = _git(workspace.place, "diff-tree", "-r", "--numstat", "-z", "--diff-filter=d", *trees).split("\0")
    binary = [change.removeprefix("-\t-\t") for change in changes if change.startswith("-\t-\t")]
    return [name for name in binary if holds_a_secret(_git(workspace.place, "cat-file", "blob", f"{trees[1]}:{name}"))]


def _git(place: Path, *args: str, input: str = "") -> str:
    """Its data is beside the workspace, which may be a repository of its own. No settings of the user's apply."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    environment |= {"GIT_DIR": str(place / "git"), "GIT_WORK_TREE": str(place / "workspace")}
    try:
        done = subprocess.run(
            ["git", "-c", "core.quotePath=false", *args],
            cwd=place / "workspace",
            env=environment,
            input=input.encode("utf-8", "surrogateescape"),
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise MarkschemeError("A workspace needs the `git` program. Install it, or add it to PATH.") from None
    if done.returncode:
        raise MarkschemeError(f"git says: {shorten(os.fsdecode(done.stderr).strip(), 400)}")
    return done.stdout.decode("utf-8", "surrogateescape")
