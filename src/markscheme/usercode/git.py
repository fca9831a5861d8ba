"""Reads old revisions with the `git` program. The user's checkout, index and worktree list are never changed."""

import contextlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.core.text import shorten

_NOT_LINKED = ("__pycache__", ".markscheme")
_FETCH = (
    "This is a shallow clone. Fetch the history with `git fetch --unshallow origin '+refs/heads/*:refs/remotes/"
    "origin/*'`, or in GitHub Actions give actions/checkout `fetch-depth: 0`."
)


class GitFailed(MarkschemeError):
    pass


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str  # the first; empty if it has none
    subject: str


@dataclass(frozen=True)
class Repository:
    top: Path

    @classmethod
    def of(cls, folder: Path) -> "Repository":
        try:
            return cls(Path(cls(folder).git("rev-parse", "--show-toplevel").removesuffix("\n")).resolve())
        except GitFailed as error:
            raise MarkschemeError(f"A git revision needs a git repository, and {folder} is in none. {error}") from None

    def git(self, *args: str, index: Path | None = None) -> str:
        # A hook that runs us sets these for its own working folder.
        names = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        environment = {key: value for key, value in os.environ.items() if key not in names}
        environment |= {"GIT_OPTIONAL_LOCKS": "0"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
        settings = ("core.splitIndex=false", "core.sparseCheckout=false", f"core.hooksPath={os.devnull}")
        command = ["git", "-C", str(self.top), *(word for item in settings for word in ("-c", item)), *args]
        try:
            done = subprocess.run(command, capture_output=True, env=environment, stdin=subprocess.DEVNULL, check=False)
        except FileNotFoundError:
            raise MarkschemeError("A git revision needs the `git` program. Install it, or add it to PATH.") from None
        if done.returncode:
            raise GitFailed(f"git says: {shorten(os.fsdecode(done.stderr).strip(), 400)}")
        return os.fsdecode(done.stdout)

    def commit(self, ref: str) -> str:
        """The commit's full id. `REF...` is the merge base of REF and HEAD."""
        name = ref.removesuffix("...")
        if not name or not name.isprintable() or name.startswith("-") or ".." in name:
            raise MarkschemeError(f"`{ref}` is not a git revision. Write one such as `main`, `HEAD~1` or `main...`.")
        if not (commit := self._find(name)):
            remote = f"Did you mean `origin/{ref}`?" if self._find(f"origin/{name}") else ""
            fix = remote or self._if_shallow() or "Check its name, or fetch it with `git fetch`."
            raise MarkschemeError(f"The repository has no revision `{name}`. {fix}")
        try:
            return commit if name == ref else self.git("merge-base", commit, "HEAD").strip()
        except GitFailed:
            fix = self._if_shallow() or "Leave out the three dots."
            raise MarkschemeError(f"`{name}` and HEAD have no commit in common. {fix}") from None

    def commits_since(self, commit: str) -> list[Commit]:
        """Those of HEAD that `commit` lacks, each after its parents."""
        listed = self.git("rev-list", "--reverse", "--topo-order", "--format=%P%x00%s", f"{commit}..HEAD").split("\n")
        return [
            Commit(head.removeprefix("commit "), facts.partition("\0")[0].partition(" ")[0], facts.partition("\0")[2])
            for head, facts in zip(listed[::2], listed[1::2], strict=False)
        ]

    def branches_and_tags(self) -> list[str]:
        """The local ones, newest first, by names that mean one thing."""
        listed = self.git("for-each-ref", "--sort=-creatordate", "--format=%(refname:short)", "refs/heads", "refs/tags")
        return listed.splitlines()

    def _find(self, name: str) -> str | None:
        with contextlib.suppress(GitFailed):
            return self.git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").strip()
        return None

    def _if_shallow(self) -> str:
        return _FETCH if self.git("rev-parse", "--is-shallow-repository").strip() == "true" else ""

    def earlier_path(self, commit: str, path: Path) -> Path | None:
        """Where a file was at that commit, if it has been moved since. Both are relative to the top."""
        fields = self.git("diff-index", "-M", "--diff-filter=R", "--name-status", "-z", commit).split("\0")
        moves = zip(fields[1::3], fields[2::3], strict=False)
        return next((Path(old) for old, new in moves if Path(new) == path), None)

    def copy(self, commit: str, folder: Path) -> list[str]:
        """Write the commit's files into a new folder, and give their paths.

        What git ignores, such as `.env` or a search index, is in no commit. The copy gets links to today's.
        """
        folder.mkdir(exist_ok=True)
        index = folder / ".markscheme-index"
        self.git("read-tree", commit, index=index)
        self.git("checkout-index", "--all", f"--prefix={folder}/", index=index)
        index.unlink()
        paths = []
        for entry in filter(None, self.git("ls-tree", "-r", "-z", commit).split("\0")):
            facts, _, path = entry.partition("\t")
            paths.append(path)
            if facts.startswith("160000") and (self.top / path / ".git").exists():
                inner = Repository(self.top / path).copy(facts.split()[2], folder / path)
                paths += [f"{path}/{name}" for name in inner]
        ignored = self.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").split("\0")
        linked: set[Path] = set()
        for name in sorted(map(Path, filter(None, ignored))):
            if set(name.parts).isdisjoint(_NOT_LINKED) and name.suffix != ".pyc" and linked.isdisjoint(name.parents):
                with contextlib.suppress(OSError):  # the commit has a file of that name
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).symlink_to(self.top / name)
                    linked.add(name)
        return paths
