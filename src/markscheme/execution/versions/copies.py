"""Lists the files of a version, and keeps a folder that holds exactly those.

The folder is kept between runs. Each use writes only the files that differ, and undoes what the last run's code wrote.
"""

import contextlib
import hashlib
import itertools
import json
import os
import posixpath
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import digest
from markscheme.execution.versions.cache_folder import (
    CacheEntry,
    cache_path,
    is_link,
    remove,
    remove_entry,
    remove_old_entries,
)
from markscheme.execution.versions.git import SUBMODULE_MODE, Repository, is_lfs_pointer

NEVER_COPIED = frozenset({".git", ".markscheme", "__pycache__", "node_modules"})
_MODULE_SUFFIXES = (".py", ".so", ".pyd", ".dylib", ".dll")
_HASHED_BYTES = 1_000_000  # a larger file is told by its size and time


@dataclass(frozen=True)
class _CommitFiles:
    repository: Repository
    commit: str
    prefix: str  # where a submodule is


class File(NamedTuple):
    """What one path of a copy should hold."""

    id: str  # changes when the content does
    source: "str | _CommitFiles"  # a file to copy, or a link's target
    is_link: bool = False


Files = dict[str, File]  # by path from the top, with forward slashes


def files_digest(files: Files) -> str:
    lines = "".join(f"{path}\0{files[path].id}\0" for path in sorted(files))
    return hashlib.sha256(os.fsencode(lines)).hexdigest()[:40]


# Listing


def working_tree_files(repository: Repository, prefix: str = "") -> Files:
    """With uncommitted edits and untracked files, and without what git ignores."""
    tracked, untracked = repository.working_files()
    listed = dict.fromkeys(untracked) | tracked
    untracked_environments = tuple(
        path.removesuffix("pyvenv.cfg") for path in untracked if path.endswith("/pyvenv.cfg")
    )
    top = str(repository.top)
    files: Files = {}
    for path, known in listed.items():
        if known and not known.startswith("120000"):
            files[prefix + path] = File(known, f"{top}/{path}")
        elif (
            (path.rpartition("/")[2] == ".env" and path not in tracked)
            or path.startswith(untracked_environments)
            or not NEVER_COPIED.isdisjoint(path.split("/"))
        ):
            continue
        elif (repository.top / path / ".git").exists() and not is_link(repository.top / path):
            files |= working_tree_files(Repository(repository.top / path), f"{prefix}{path}/")
        else:
            files |= _file_on_disk(prefix + path, repository.top / path)
    return files


def folder_files(folder: Path, most: int | None = None) -> Files:
    """For a folder that is in no repository. A `.env` file is left out, as git would ignore it."""
    paths = itertools.islice((path for path in _walk(folder) if path != folder / ".env"), most)
    files: Files = {}
    for path in paths:
        files |= _file_on_disk(path.relative_to(folder).as_posix(), path)
    return files


def _walk(folder: Path) -> Iterator[Path]:
    """Its files and links, without installed packages and hidden folders."""
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if is_link(Path(parent, name))]
        folders[:] = [
            name
            for name in folders
            if name[0] != "." and name not in NEVER_COPIED and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(parent, name) for name in [*names, *links])


def _file_on_disk(path: str, file: Path) -> Files:
    """Nothing if it is gone. Its id is the one that git would give it, so committing it changes nothing."""
    with contextlib.suppress(OSError):
        status = file.lstat()
        if stat.S_ISLNK(status.st_mode):
            return {path: _link(file.readlink())}
        if stat.S_ISREG(status.st_mode):
            mode = "100755" if status.st_mode & stat.S_IXUSR else "100644"
            if status.st_size > _HASHED_BYTES:
                return {path: File(f"{mode} {status.st_size}-{status.st_mtime_ns}", str(file))}
            content = file.read_bytes()
            blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False)
            return {path: File(f"{mode} {blob.hexdigest()}", str(file))}
    return {}


def _link(target: Path) -> File:
    return File(f"link {target}", str(target), is_link=True)


def commit_files(repository: Repository, commit: str, today: Path, prefix: str = "") -> Files:
    """With the files of its submodules. `today` is the top of the working tree."""
    repository.fetch_missing_files(commit)
    source = _CommitFiles(repository, commit, prefix)
    listed = repository.files_at(commit)
    # Attributes such as `eol` change what is written for the same blob.
    attributes = digest([known for path, known in listed.items() if path.endswith(".gitattributes")])[:8]
    files: Files = {}
    for path, known in listed.items():
        mode, _, object_id = known.partition(" ")
        place = today / prefix / path
        if mode != SUBMODULE_MODE:
            files[prefix + path] = File(f"{known} {attributes}", source)
        elif not place.is_dir() or any(place.iterdir()):  # one that the user has not checked out is on neither side
            with CacheEntry("submodules", object_id).locked() as spare:
                submodule = repository.submodule(commit, path, object_id, spare / "git")
            remove_old_entries("submodules", locked_in_use=False)
            files |= commit_files(submodule, object_id, today, f"{prefix}{path}/")
    return files


def not_tracked(repository: Repository, tracked: Files) -> tuple[list[str], list[str]]:
    """As `Repository.not_tracked`, also for its submodules."""
    ignored, untracked = repository.not_tracked()
    if any(path.endswith(".gitmodules") for path in tracked):
        for folder in _folders_of(tracked):
            if (repository.top / folder / ".git").exists():
                inner_ignored, inner_untracked = Repository(repository.top / folder).not_tracked()
                ignored += [f"{folder}/{path}" for path in inner_ignored]
                untracked += [f"{folder}/{path}" for path in inner_untracked]
    return ignored, untracked


def files_of_today(
    top: Path, ignored: list[str], untracked: list[str], shared: list[str], tracked: Files, copy: Path
) -> Files:
    """What a copy gets that git does not track: `.env`, shared paths, Node's packages and generated modules."""
    files: Files = {}
    for path in [*ignored, *untracked]:
        name = posixpath.basename(path)
        if name == "node_modules":
            files |= _node_modules(top, path, copy)
        elif name == ".env" or any(is_under(path, other) for other in shared):
            files[path] = _link(top / path)
        else:
            files |= {inner: _link(top / inner) for inner in shared if is_under(inner, path)}
    for path in ignored:
        is_kept = path in files or posixpath.basename(path) in NEVER_COPIED
        if not is_kept and _in_tracked_package(path, tracked):
            files |= _generated_modules(top, path)
    return _beside(files, tracked, top)


def _beside(files: Files, tracked: Files, top: Path) -> Files:
    """Without those that would hide a tracked file. A link to a folder that has one becomes links to its entries."""
    folders = _folders_of(tracked)
    kept: Files = {}
    waiting = list(files.items())
    while waiting:
        path, file = waiting.pop()
        if path in folders and (top / path).is_dir():
            waiting += [(f"{path}/{entry.name}", _link(entry)) for entry in (top / path).iterdir()]
        elif path not in folders and not any(other in tracked for other in (path, *_folders_of([path]))):
            kept[path] = file
    return {path: file for path, file in kept.items() if kept.keys().isdisjoint(_folders_of([path]))}


def is_under(path: str, folder: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def _in_tracked_package(path: str, tracked: Files) -> bool:
    return any(f"{folder}/__init__.py" in tracked for folder in _folders_of([path]))


def _generated_modules(top: Path, path: str) -> Files:
    """They are copied, so that `setup` can build them again without changing the user's."""
    if posixpath.basename(path).startswith(".") or (top / path / "pyvenv.cfg").exists():
        return {}
    files: Files = {}
    for file in _walk(top / path) if (top / path).is_dir() else [top / path]:
        if file.name.endswith(_MODULE_SUFFIXES):
            files |= _file_on_disk(file.relative_to(top).as_posix(), file)
    return files


def _node_modules(top: Path, path: str, copy: Path) -> Files:
    """A link for each package, since `npm ci` in the copy would empty the user's folder through a single link."""
    files: Files = {}
    for entry in (top / path).iterdir() if (top / path).is_dir() else ():
        inner = f"{path}/{entry.name}"
        if is_link(entry):  # a package of the project's own workspace must come from the copy
            target = entry.readlink()
            files[inner] = _link(copy / target.relative_to(top) if target.is_relative_to(top) else target)
        elif entry.is_file():
            files |= _file_on_disk(inner, entry)
        elif entry.name.startswith("@") or entry.name == ".bin":
            files |= _node_modules(top, inner, copy)
        elif entry.name != ".cache":
            files[inner] = _link(entry)
    return files


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


# Writing


class Copy:
    """A folder that no other command uses until `close`."""

    def __init__(self, today: Path, role: str) -> None:
        """`today` is the folder that it stands for. Copies with one `role` take each other's place."""
        self._today = today
        project = f"{hashlib.sha256(os.fsencode(today)).hexdigest()[:12]}-{role}"
        entries = (CacheEntry("copies", f"{project}-{number}") for number in itertools.count())
        self._entry = next(entry for entry in entries if entry.try_lock())
        self.folder = self._entry.folder / (today.name or "copy")
        self._manifest = self._entry.folder / ".files.json"
        self._in_use = self._entry.folder / ".in-use"
        self._written: dict[str, list[str]] = {}  # each path's id, and its status when it was written
        self._entry.mark_used()
        self._in_use.touch()
        with contextlib.suppress(OSError, ValueError):
            self._written = json.loads(self._manifest.read_bytes())

    def close(self) -> None:
        self._in_use.unlink(missing_ok=True)
        self._entry.unlock()
        remove_old_entries("copies")

    def hold(self, files: Files, is_partial: bool = False) -> None:
        """Make it hold these files and no other. With `is_partial`, links and what `setup` built stay for now."""
        try:
            self._hold(files, is_partial)
        except OSError as error:
            raise MarkschemeError(
                f"The project cannot be copied to {self.folder}: {error}. MARKSCHEME_CACHE_DIR chooses another place."
            ) from None

    def _hold(self, files: Files, is_partial: bool) -> None:
        self.folder.mkdir(exist_ok=True)
        found, folders = _scan(self.folder)
        intact = {}
        for path, status in found.items():
            id_then, status_then = self._written.get(path, ("", ""))
            may_stay = is_partial and id_then.startswith(("link ", "built "))
            if status == status_then and (files[path].id == id_then if path in files else may_stay):
                intact[path] = [id_then, status]
            else:
                remove(self.folder / path)
                if path.endswith(".py"):  # Python trusts bytecode whose source has the same size and second
                    remove((self.folder / path).with_name("__pycache__"))
        needed = _folders_of([*files, *intact])
        for folder in folders - needed:
            remove(self.folder / folder)
        for folder in sorted(needed - folders):
            (self.folder / folder).mkdir()
        missing = {path: file for path, file in files.items() if path not in intact}
        for path in self._write(missing):
            intact[path] = [files[path].id, _status(os.lstat(f"{self.folder}/{path}"))]
        if intact != self._written:
            self._written = intact
            self._manifest.write_text(json.dumps(intact))

    def _write(self, files: Files) -> Iterator[str]:
        """Gives the paths that need not be written again."""
        of_commits: dict[_CommitFiles, list[str]] = {}
        for path, file in sorted(files.items(), key=lambda item: item[1].is_link):
            if isinstance(file.source, _CommitFiles):
                of_commits.setdefault(file.source, []).append(path)
            elif file.is_link:
                _make_link(self.folder / path, Path(file.source))
                yield path
            else:
                shutil.copy(file.source, f"{self.folder}/{path}")
                yield path
        for source, paths in of_commits.items():
            inner = [path.removeprefix(source.prefix) for path in paths]
            source.repository.write_files(source.commit, inner, self.folder / source.prefix)
            for path in paths:
                if is_lfs_pointer(self.folder / path):
                    if is_lfs_pointer(self._today / path):  # the user has not downloaded it, so neither side has it
                        continue
                    source.repository.replace_lfs_pointer(self.folder / path, path.removeprefix(source.prefix))
                yield path

    def build(self, files: Files, key: str, run_setup: Callable[[], None]) -> None:
        """Make it hold these files and what `run_setup` makes of them, which is cached under `key`."""
        # What is built may hold the copy's path.
        with CacheEntry("builds", digest([key, files_digest(files), str(self.folder)])).locked() as build:
            listing = build / "listing.json"
            if not listing.exists():
                self.hold(files)
                run_setup()
                self._save_build(build, listing)
            saved = json.loads(listing.read_bytes())
            deleted = set(saved["deleted"])
            built = {path: file for path, file in files.items() if path not in deleted}
            for path, (file_id, source, links) in saved["files"].items():
                built[path] = File(file_id, source, links)
            self.hold(built)
            for folder in saved["folders"]:
                (self.folder / folder).mkdir(parents=True, exist_ok=True)
        remove_old_entries("builds")

    def _save_build(self, build: Path, listing: Path) -> None:
        """A second copy is kept, since the code under test may change the first."""
        found, folders = _scan(self.folder)
        remove(build / "files")
        files: Files = {}
        for path, status in found.items():
            made = self.folder / path
            if self._written.get(path, ("", ""))[1] == status:
                continue
            if is_link(made):
                files[path] = _link(made.readlink())
            elif made.is_file():
                kept = build / "files" / path
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(made, kept)
                files[path] = File(f"built {build.name} {status}", str(kept))
        deleted = [path for path in self._written if path not in found]
        self._written |= {path: [file.id, found[path]] for path, file in files.items()}
        self._manifest.write_text(json.dumps(self._written))
        unfinished = listing.with_suffix(".new")
        empty_folders = sorted(folders - _folders_of(found))
        unfinished.write_text(json.dumps({"files": files, "deleted": deleted, "folders": empty_folders}))
        unfinished.replace(listing)


def remove_abandoned_copies() -> None:
    """Those of commands that were killed."""
    with contextlib.suppress(OSError):
        for marker in list(cache_path().glob("copies/*/.in-use")):
            remove_entry(CacheEntry("copies", marker.parent.name))


def _scan(top: Path) -> tuple[dict[str, str], set[str]]:
    """The status of each file and link, and the folders. Python's bytecode is left out, so it is kept."""
    files = {}
    folders = set()
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with os.scandir(f"{top}/{prefix}") as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False) or is_link(entry):
                    files[prefix + entry.name] = _status(entry.stat(follow_symlinks=False))
                elif entry.name != "__pycache__":
                    folders.add(prefix + entry.name)
                    waiting.append(f"{prefix}{entry.name}/")
    return files, folders


def _status(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _make_link(link: Path, target: Path) -> None:
    place = link.parent / target
    try:
        link.symlink_to(target, target_is_directory=place.is_dir())
    except OSError:
        if sys.platform != "win32":
            raise
        # Without Developer Mode, Windows allows junctions but no symbolic links.
        import _winapi

        if place.is_dir():
            _winapi.CreateJunction(str(place), str(link))
        else:
            shutil.copy(place, link)


def stamp_of(paths: Iterable[Path]) -> Mapping[str, str]:
    """Changes when a file in or under these paths does."""
    stamps = {}
    for path in paths:
        for file in _walk(path) if path.is_dir() else [path]:
            with contextlib.suppress(OSError):
                status = file.stat()
                stamps[str(file)] = f"{status.st_size} {status.st_mtime_ns}"
    return stamps
