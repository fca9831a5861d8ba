"""Other versions of the project's files: a commit in a temporary copy, or another folder."""

import hashlib
import os
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from markscheme.usercode.files_read import version_of
from markscheme.usercode.git import Repository
from markscheme.usercode.paths import project_folder
from markscheme.usercode.redirect import Redirect
from markscheme.usercode.workers import Worker

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock*.toml", "requirements*.txt", "pixi.lock")


@dataclass(frozen=True)
class Checkout:
    today: Path  # the folder that this one stands for
    folder: Path
    version: str  # the commit, or a digest of the folder's files
    paths: list[str]
    is_commit: bool = True

    def holds(self, path: Path) -> bool:
        """Whether it is a file of this version, and not a link to one of today's."""
        return path.is_file() and path.resolve().is_relative_to(self.folder)

    def place(self, path: Path) -> Path:
        """The file that a path means, which was made from the checkout's folder and may lead out of it."""
        if not self.is_commit or Path(os.path.normpath(path)).is_relative_to(self.folder):
            return path
        return self.today / path.relative_to(self.folder) if path.is_relative_to(self.folder) else self.moved(path)

    def moved(self, path: Path) -> Path:
        """The same place in this checkout. A path outside the project stays as it is."""
        return Path(self.redirect.moved(str(path)))

    @property
    def redirect(self) -> Redirect:
        built = [self.folder / Path(path).parent for path in self.paths if path.endswith(_BUILD_FILES)]
        packages = [str(folder) for top in dict.fromkeys(built) for folder in (top / "src", top)]
        return Redirect(str(self.today), str(self.folder), packages)

    def changed_lock_files(self, root: Path) -> list[str]:
        """In the eval's folder, and in those above it."""
        folders = [
            folder.relative_to(self.today) for folder in (root, *root.parents) if folder.is_relative_to(self.today)
        ]
        tops = self.today, self.folder
        names = {
            file.relative_to(top)
            for top in tops
            for folder in folders
            for pattern in _LOCK_FILES
            for file in (top / folder).glob(pattern)
        }
        return sorted(str(name) for name in names if version_of(self.today / name) != version_of(self.folder / name))


class Checkouts(ExitStack):
    """Makes each copy and each worker once. Closing it ends the workers and deletes the copies."""

    def __init__(self) -> None:
        super().__init__()
        self._commits: dict[tuple[Path, str], Checkout] = {}
        self._workers: dict[Path, Worker] = {}

    def of_commit(self, repository: Repository, commit: str) -> Checkout:
        if (key := (repository.top, commit)) not in self._commits:
            temporary = tempfile.TemporaryDirectory(prefix="markscheme-", ignore_cleanup_errors=True)
            folder = Path(self.enter_context(temporary)).resolve() / (repository.top.name or "copy")
            self._commits[key] = Checkout(repository.top, folder, commit, repository.copy(commit, folder))
        return self._commits[key]

    def of_folder(self, root: Path, folder: Path) -> Checkout:
        """`folder` stands for the eval's folder. Where it is in another clone, that clone stands for this one."""
        ours, theirs = project_folder(root), project_folder(folder)
        if ours != theirs and root.relative_to(ours) == folder.relative_to(theirs):
            root, folder = ours, theirs
        paths, hasher = [], hashlib.sha256()
        for parent, folders, files in os.walk(folder):
            folders[:] = sorted(name for name in folders if _is_source(Path(parent, name)))
            for file in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
                paths.append(str(file.relative_to(folder)))
                hasher.update(os.fsencode(f"{paths[-1]}\0{version_of(file)}\0"))
        return Checkout(root, folder, hasher.hexdigest()[:24], paths, is_commit=False)

    def worker(self, checkout: Checkout, root: Path) -> Worker:
        """`root` is the eval's folder in the checkout. Relative paths in the code must lead to the checkout too."""
        if root not in self._workers:
            cwd = checkout.moved(Path.cwd())
            cwd = cwd if cwd.is_relative_to(checkout.folder) and cwd.is_dir() else root
            self._workers[root] = self.enter_context(closing(Worker(root, cwd, checkout.redirect, checkout.version)))
        return self._workers[root]


def _is_source(folder: Path) -> bool:
    skipped = folder.name.startswith(".") or folder.name in ("__pycache__", "node_modules")
    return not skipped and not (folder / "pyvenv.cfg").exists()
