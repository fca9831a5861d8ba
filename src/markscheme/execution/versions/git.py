"""Reads revisions and the working tree with the `git` program. The user's checkout and index are never changed."""

import contextlib
import os
import posixpath
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.core.text import shorten
from markscheme.usercode.paths import project_folder

SUBMODULE_MODE = "160000"
_FETCH = (
    "This is a shallow clone. Fetch the history with `git fetch --unshallow origin '+refs/heads/*:refs/remotes/"
    "origin/*'`, or in GitHub Actions give actions/checkout `fetch-depth: 0`."
)
_SETTINGS = ("core.splitIndex=false", "core.sparseCheckout=false", f"core.hooksPath={os.devnull}")
_WITHOUT_LFS = ("-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# A hook that runs us sets the first three for its own working folder.
_NOT_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LFS_SKIP_SMUDGE")


class GitFailed(MarkschemeError):
    pass


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str  # the first; empty if it has none
    subject: str


@dataclass(frozen=True)
class Repository:
    top: Path  # the working tree; for a submodule that has none, its git folder
    is_bare: bool = False

    @classmethod
    def of(cls, folder: Path) -> "Repository":
        try:
            return cls(Path(cls(folder).git("rev-parse", "--show-toplevel").removesuffix("\n")).resolve())
        except GitFailed as error:
            raise MarkschemeError(f"A git revision needs a git repository, and {folder} is in none. {error}") from None

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        """The one that keeps this folder's files, if git can read it and does not ignore the folder."""
        top = project_folder(folder)
        with contextlib.suppress(MarkschemeError):
            if (top / ".git").exists() and cls.of(folder).top == top:
                is_ignored = folder != top and cls(folder)._answer("check-ignore", ".")
                return None if is_ignored else cls(top)
        return None

    def git(self, *args: str, given: str = "", variables: Mapping[str, str] | None = None) -> str:
        command, environment = self._command(args, variables or {})
        try:
            done = subprocess.run(command, capture_output=True, env=environment, input=os.fsencode(given), check=False)
        except FileNotFoundError:
            raise MarkschemeError("A git revision needs the `git` program. Install it, or add it to PATH.") from None
        if done.returncode:
            raise GitFailed(f"git says: {shorten(os.fsdecode(done.stderr).strip(), 400)}")
        return os.fsdecode(done.stdout)

    def _command(self, args: Iterable[str], variables: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        environment = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
        environment["GIT_OPTIONAL_LOCKS"] = "0"
        if self.is_bare:  # its own settings may name a working tree that is gone
            environment |= {"GIT_DIR": str(self.top), "GIT_WORK_TREE": str(self.top)}
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        return ["git", "-C", str(self.top), *settings, *args], environment | dict(variables)

    def _answer(self, *args: str) -> str | None:
        """For a question to which git answers "none" by failing."""
        with contextlib.suppress(GitFailed):
            return self.git(*args).strip()
        return None

    def _entries(self, *args: str) -> list[str]:
        return self.git(*args).split("\0")[:-1]

    # Revisions

    def find(self, name: str) -> str | None:
        return self._answer("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def commit(self, ref: str) -> str:
        """The commit's full id. `REF...` is the merge base of REF and HEAD."""
        name = ref.removesuffix("...")
        if not name or not name.isprintable() or name.startswith("-") or ".." in name:
            raise MarkschemeError(f"`{ref}` is not a git revision. Write one such as `main`, `HEAD~1` or `main...`.")
        commit = self.find(name)
        if not commit:
            remote = f"Did you mean `origin/{ref}`?" if self.find(f"origin/{name}") else ""
            fix = remote or self._if_shallow() or "Check its name, or fetch it with `git fetch`."
            raise MarkschemeError(f"The repository has no revision `{name}`. {fix}")
        if name == ref:
            return commit
        base = self._answer("merge-base", commit, "HEAD")
        if not base:
            fix = self._if_shallow() or "Leave out the three dots."
            raise MarkschemeError(f"`{name}` and HEAD have no commit in common. {fix}")
        return base

    def _if_shallow(self) -> str:
        return _FETCH if self._answer("rev-parse", "--is-shallow-repository") == "true" else ""

    def branch(self) -> str | None:
        return self._answer("symbolic-ref", "--quiet", "--short", "HEAD")

    def branch_named(self, ref: str) -> str | None:
        """The branch that a revision names, without its remote."""
        full_name = self._answer("rev-parse", "--symbolic-full-name", ref) or ""
        found = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", full_name)
        return found[1] if found else None

    def commits_since(self, commit: str) -> list[Commit]:
        """Those of HEAD that `commit` lacks, each after its parents."""
        lines = self.git("rev-list", "--reverse", "--topo-order", "--format=%P%x00%s", f"{commit}..HEAD").split("\n")
        commits = []
        for head, facts in zip(lines[::2], lines[1::2], strict=False):
            parents, _, subject = facts.partition("\0")
            commits.append(Commit(head.removeprefix("commit "), parents.partition(" ")[0], subject))
        return commits

    def branches_and_tags(self) -> list[str]:
        """The local ones, newest first, by names that mean one thing."""
        listed = self.git("for-each-ref", "--sort=-creatordate", "--format=%(refname:short)", "refs/heads", "refs/tags")
        return listed.splitlines()

    def earlier_path(self, commit: str, path: Path) -> Path | None:
        """Where a file was at that commit, if it has been moved since. Both are relative to the top."""
        fields = self._entries("diff-index", "-M", "--diff-filter=R", "--name-status", "-z", commit)
        moves = zip(fields[1::3], fields[2::3], strict=False)
        return next((Path(old) for old, new in moves if Path(new) == path), None)

    # The working tree

    def working_files(self) -> tuple[dict[str, str | None], list[str]]:
        """Tracked files, each with `MODE BLOB` unless it may be edited; and untracked ones that are not ignored."""
        files: dict[str, str | None] = {}
        for entry in self._entries("ls-files", "-z", "-v", "--stage"):
            facts, _, path = entry.partition("\t")
            tag, mode, blob, _ = facts.split()
            # Another tag means a conflict, or that git was told not to look at the file.
            files[path] = f"{mode} {blob}" if tag == "H" and mode != SUBMODULE_MODE else None
        untracked = []
        for path in self._entries("ls-files", "-z", "--modified", "--others", "--exclude-standard"):
            if path in files:
                files[path] = None
            else:
                untracked.append(path.removesuffix("/"))
        return files, untracked

    def not_tracked(self) -> tuple[list[str], list[str]]:
        """The paths that are ignored, and the other untracked ones. A whole folder is given without its files."""
        entries = self._entries("status", "--porcelain", "-z", "--no-renames", "--ignored=matching", "-unormal")
        ignored = [entry[3:].removesuffix("/") for entry in entries if entry.startswith("!!")]
        return ignored, [entry[3:].removesuffix("/") for entry in entries if entry.startswith("??")]

    def is_dirty(self) -> bool:
        return bool(self.git("status", "--porcelain", "-unormal", "--", ":(exclude,glob)**/__pycache__/**"))

    # The files of a commit

    def files_at(self, commit: str) -> dict[str, str]:
        """Each has `MODE OBJECT`."""
        files = {}
        for entry in self._entries("ls-tree", "-r", "-z", commit):
            facts, _, path = entry.partition("\t")
            mode, _, object_id = facts.split()
            files[path] = f"{mode} {object_id}"
        return files

    def fetch_missing_files(self, commit: str) -> None:
        """A partial clone would otherwise fetch them one at a time."""
        promisors = self._answer("config", "--get-regexp", r"^remote\..*\.promisor$", "true")
        if not promisors:
            return
        remote = promisors.split()[0].removeprefix("remote.").removesuffix(".promisor")
        objects = self.git("rev-list", "--objects", "--missing=print", "--no-walk", commit).splitlines()
        missing = "".join(f"{line[1:]}\n" for line in objects if line.startswith("?"))
        if not missing:
            return
        flags = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none", "--stdin")
        try:
            self.git("-c", "fetch.negotiationAlgorithm=noop", "fetch", *flags, remote, given=missing)
        except GitFailed as error:
            raise MarkschemeError(
                f"This partial clone lacks files of {commit[:7]}, and cannot fetch them from `{remote}`. {error}"
            ) from None

    def write_files(self, commit: str, paths: Iterable[str], folder: Path) -> None:
        """Files of Git LFS are written as pointers. The commit's own `.gitattributes` apply, and not today's."""
        folder.mkdir(parents=True, exist_ok=True)
        git_folder = self.git("rev-parse", "--absolute-git-dir").removesuffix("\n")
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            variables = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_DIR": git_folder, "GIT_WORK_TREE": str(folder)}
            copy = Repository(folder)
            copy.git("read-tree", commit, variables=variables)
            names = "".join(f"{path}\0" for path in paths)
            copy.git(*_WITHOUT_LFS, "checkout-index", "--force", "-z", "--stdin", given=names, variables=variables)

    def replace_lfs_pointer(self, file: Path, path: str) -> None:
        """`path` is its place in the repository."""
        pointer = file.read_bytes()
        # The user's settings may exclude the file from downloads, which would leave the pointer.
        command, environment = self._command(("-c", "lfs.fetchexclude=", "lfs", "smudge", "--", path), {})
        with file.open("wb") as content:
            done = subprocess.run(
                command, input=pointer, stdout=content, stderr=subprocess.PIPE, env=environment, check=False
            )
        if done.returncode or is_lfs_pointer(file):
            cause = shorten(os.fsdecode(done.stderr), 300)
            raise MarkschemeError(
                f"{path} is kept in Git LFS, and its earlier content cannot be read. Install git-lfs, and run "
                f"`git lfs fetch origin REVISION`. git says: {cause}"
            )

    # Submodules

    def submodule(self, commit: str, path: str, wanted: str, spare: Path) -> "Repository":
        """A repository that has `wanted`, the commit of the submodule that was at `path` in `commit`.

        Since then the submodule may have been moved or removed. If no repository here has the commit, it is fetched
        into the folder `spare`.
        """
        name, url = self._submodule_entry(commit, path)
        modules = self.top / self.git("rev-parse", "--git-path", "modules").removesuffix("\n")
        candidates = [Repository(self.top / path)] if (self.top / path / ".git").exists() else []
        git_folders = [modules / name, *sorted(modules.glob("*")), *sorted(modules.glob("*/*")), spare]
        candidates += [Repository(folder, is_bare=True) for folder in git_folders if (folder / "objects").is_dir()]
        for candidate in candidates:
            if candidate.find(wanted):
                return candidate
        fetched = Repository(spare, is_bare=True)
        try:
            spare.mkdir(parents=True, exist_ok=True)
            Repository(spare).git("init", "--quiet", "--bare")
            fetched.git("config", "remote.origin.url", url)
            # As `git submodule` does, since the address comes from a file of the repository.
            fetched.git("fetch", "--depth=1", "origin", wanted, variables={"GIT_PROTOCOL_FROM_USER": "0"})
        except GitFailed as error:
            shutil.rmtree(spare, ignore_errors=True)
            raise MarkschemeError(
                f"At {commit[:7]} the submodule {path} was at the commit {wanted[:7]}, which this clone lacks and "
                f"cannot fetch. In a shallow clone, run `git -C {path} fetch --unshallow`, or in GitHub Actions give "
                f"actions/checkout `fetch-depth: 0` and `submodules: recursive`. {error}"
            ) from None
        return fetched

    def _submodule_entry(self, commit: str, path: str) -> tuple[str, str]:
        """Its name and address."""
        listed = self._answer("config", "--blob", f"{commit}:.gitmodules", "-z", "--list") or ""
        settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
        keys = (key for key, value in settings.items() if key.endswith(".path") and value == path)
        section = next(keys, f"submodule.{path}").removesuffix(".path")
        url = self._answer("config", f"{section}.url") or settings.get(f"{section}.url", "")
        if url.startswith(("./", "../")):
            origin = self._answer("config", "remote.origin.url") or str(self.top)
            scheme, separator, place = origin.rpartition(":")
            url = scheme + separator + posixpath.normpath(f"{place}/{url}")
        return section.removeprefix("submodule."), url


def is_lfs_pointer(file: Path) -> bool:
    with contextlib.suppress(OSError):
        if 100 < file.lstat().st_size < 1024 and not file.is_symlink():
            return file.read_bytes().startswith(_LFS_POINTER)
    return False
