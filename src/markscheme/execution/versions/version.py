"""A version of the project, and the processes that run its code.

The working tree is run where it is, unless it is compared with a commit or the eval has `setup`. Then it is run from a
copy, as a commit is, so that neither side reads or overwrites what the other built.
"""

import contextlib
import glob
import os
import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from markscheme.core.errors import MarkschemeError, Stop
from markscheme.core.jsontext import digest
from markscheme.core.plan import VersionRecord
from markscheme.core.text import listed
from markscheme.execution.processes import end_tree, watch
from markscheme.execution.versions import copies
from markscheme.execution.versions.copies import Copy, Files
from markscheme.execution.versions.git import Repository
from markscheme.execution.workers.pool import Workers, WorkerSettings
from markscheme.execution.workers.redirect import Redirect
from markscheme.execution.workers.written_files import written_files
from markscheme.spec.files import read_text, shown_path
from markscheme.spec.includes import with_files
from markscheme.usercode import FunctionCall, FunctionResult
from markscheme.usercode.callables import PREFIX
from markscheme.usercode.functions import import_path
from markscheme.usercode.paths import project_folder
from markscheme.usercode.running import RUNNING

if TYPE_CHECKING:  # it is slow to import, and only a copy needs it
    from markscheme.execution.versions.packages import Packages, Side

T = TypeVar("T")
Command = str | list[str]

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")  # CI checks out no branch
_MOST_FOLDER_FILES = 5000  # a notebook may be in the home folder
_LOGS = (".log", "-wal", "-shm", "-journal")  # the last three are SQLite's
_BOTH_KEYS = (
    "If both sides may use the same one, list it under `shared:` in the eval. "
    "If each side must build its own, give the command as `setup:`."
)


class Version:
    """The project's files at one time. `Versions` makes it."""

    def __init__(self, today: Path, source: Path, shown: str, repository: Repository | None) -> None:
        self.today = today  # the folder that it stands for
        self.source = source  # where its ignored files are, and all of its files unless it is a commit
        self.shown = shown  # as in `main (1a2b3c4)`
        self.repository = repository
        self.commit: str | None = None
        self.branch: str | None = None
        self.copy: Copy | None = None
        self.origins: dict[Path, Origin] = {}
        self.is_closed = False

    @property
    def folder(self) -> Path:
        return self.copy.folder if self.copy else self.source

    @cached_property
    def files(self) -> Files:
        if self.repository and self.commit:
            return copies.commit_files(self.repository, self.commit, self.today)
        if self.repository:
            return copies.working_tree_files(self.repository)
        return copies.folder_files(self.source, None if self.copy else _MOST_FOLDER_FILES)

    @cached_property
    def _not_tracked(self) -> tuple[list[str], list[str]]:
        if self.repository:
            return copies.not_tracked(self.repository, self.files)
        return [name for name in (".env", "node_modules") if (self.source / name).exists()], []

    @property
    def ignored(self) -> list[str]:
        return self._not_tracked[0]

    def files_of_today(self, shared: list[str]) -> Files:
        return copies.files_of_today(self.source, *self._not_tracked, shared, self.files, self.folder)

    @cached_property
    def id(self) -> str:
        if self.commit:
            return self.commit
        if not self.repository and not self.copy and len(self.files) >= _MOST_FOLDER_FILES:
            return secrets.token_hex(20)  # some files were not read, so it equals no other version
        written = {path for origin in self.origins.values() for path in written_files(origin.root)}
        outputs = {path.relative_to(self.source).as_posix() for path in written if path.is_relative_to(self.source)}
        inputs = {path: file for path, file in self.files.items() if path not in outputs and not path.endswith(_LOGS)}
        return copies.files_digest(inputs)

    @cached_property
    def record(self) -> VersionRecord:
        repository = self.repository
        if not repository:
            return VersionRecord(id=self.id)
        if self.commit:
            return VersionRecord(id=self.id, commit=self.commit, branch=self.branch)
        branch = repository.branch() or next(filter(None, map(os.environ.get, _BRANCH_VARIABLES)), None)
        return VersionRecord(id=self.id, commit=repository.find("HEAD"), branch=branch, dirty=repository.is_dirty())

    def holds(self, path: Path) -> bool:
        """Whether it is a file of this version, and not a link to one of today's."""
        return path.is_file() and path.resolve().is_relative_to(self.folder)

    def moved(self, path: Path) -> Path:
        """The same place in this version. A path outside the project stays as it is."""
        return Path(Redirect(str(self.today), str(self.folder)).moved(str(path)))

    def place(self, path: Path) -> Path:
        """The file that a path means, which was made from this version's folder and may lead out of it."""
        if not self.copy:
            return path
        if not path.is_relative_to(self.folder):
            return self.moved(path)
        is_inside = Path(os.path.normpath(path)).is_relative_to(self.folder)
        if is_inside and self.commit:
            return path
        return self.source / path.relative_to(self.folder)

    def close(self) -> None:
        """Ends its workers, and gives up its copy for another version to use."""
        with contextlib.ExitStack() as steps:
            if self.copy and not self.is_closed:
                steps.callback(self.copy.close)
            self.is_closed = True
            for origin in self.origins.values():
                steps.callback(origin.end_workers)


class Origin:
    """An eval's folder in a version: where a variant's files are read and its code is run."""

    def __init__(self, versions: "Versions", version: Version, root: Path) -> None:
        self.version = version
        self.root = root
        self.setup: Command | None = None
        self.setup_may_fail = False  # it is today's, and may name a script that this version lacks
        self.setup_failure: str | None = None
        self.eval: tuple[Path, str] | None = None  # the file and name of the Python eval that its workers read
        self.notes: list[str] = []
        self.problem: str | None = None  # why it cannot be run as it was
        self._has_other_node_packages = False
        self._versions = versions
        self._shared: list[str] = []  # from the top
        self._packages: list[Packages] = []
        self._is_ready = False
        self._workers: Workers | None = None
        self._has_eval = False
        self._answers: dict[tuple[str, str], Any] = {}

    @property
    def id(self) -> str:
        return self.version.id

    @property
    def shown(self) -> str:
        return self.version.shown

    @property
    def is_in_place(self) -> bool:
        return self.version.folder == self.version.today

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Meanwhile, a function that this task names is this version's."""
        before = RUNNING.get()
        RUNNING.set(self)
        try:
            yield
        finally:
            RUNNING.set(before)

    def with_files(self, value: Any) -> Any:
        return with_files(value, self.root, read=lambda path, *rest: read_text(self.version.place(path), *rest))

    # Making it ready

    def make_ready(self) -> None:
        """Gives the copy its ignored files, its packages and what `setup` builds."""
        version = self.version
        if self._is_ready or not version.copy:
            return
        kept = version.files_of_today(self._shared)
        self._choose_packages()
        if self._has_other_node_packages:
            kept = {path: file for path, file in kept.items() if "node_modules" not in path.split("/")}
        if self.setup and self.can_run:
            self._build(version.copy, version.files | kept)
        else:
            version.copy.hold(version.files | kept)
        self._is_ready = True

    def set_up_again(self, setup: Command) -> None:
        self.end_workers()
        self.setup = setup
        self.setup_may_fail = self._is_ready = False
        self.notes.clear()
        self._packages.clear()

    @property
    def can_run(self) -> bool:
        return not self.problem and not (self.setup and self._versions.is_dry_run)

    @property
    def node_problem(self) -> str | None:
        """Why a program that may be Node's cannot be run as it was."""
        if not self._has_other_node_packages or (self.setup and not self.setup_failure):
            return None
        return (
            f"Node's packages have changed since {self.shown}, so the two sides cannot be compared. "
            "Add `setup: npm ci` to the eval, so that each side installs its own."
        )

    def share(self, folder: Path, patterns: list[str]) -> None:
        """Both are as the eval in `folder` gives them. A path outside the project is seen anyway."""
        for pattern in patterns:
            place = os.path.normpath(os.path.join(glob.escape(str(folder)), pattern))  # noqa: PTH118 - it is a pattern
            for path in map(Path, glob.glob(place, recursive=True, include_hidden=True)):  # noqa: PTH207
                if path.is_relative_to(self.version.source):
                    self._shared.append(path.relative_to(self.version.source).as_posix())

    def _choose_packages(self) -> None:
        from markscheme.execution.versions.packages import Side, python_difference

        version = self.version
        today = Side(version.today, self._versions.root)
        try:
            if version.commit:
                self._choose_earlier_packages(Side(version.folder, self.root), today)
            elif version.source == version.today:
                for other in self._versions.origins_at_commits():
                    difference = None
                    with contextlib.suppress(MarkschemeError):  # the other side reports it
                        difference = python_difference(Side(other.version.folder, other.root), today)
                    if difference:
                        self._packages.append(difference.new_packages())
        except MarkschemeError as error:
            self.problem = (
                f"The packages that {self.shown} requires cannot be installed, so the two sides cannot be compared. "
                f"{self.explained(error)} If they come from an index of your own, set UV_INDEX. Or save a baseline "
                "where the earlier packages are installed, with `run --save-baseline FILE`."
            )

    def _choose_earlier_packages(self, then: "Side", today: "Side") -> None:
        from markscheme.execution.versions.packages import node_difference, python_difference

        of_node = node_difference(then, today)
        if of_node:
            self.notes.append(f"Node's packages differ from those of {self.shown}: {of_node}.")
            self._has_other_node_packages = True
        difference = python_difference(then, today)
        if difference:
            self.notes.append(f"Packages differ from those of {self.shown}: {difference.describe()}")
            self._packages.append(difference.old_packages())

    def _build(self, copy: Copy, files: Files) -> None:
        dotenv_files = [path for path in files if path.rpartition("/")[2] == ".env"]
        inputs = copies.stamp_of(self.version.source / path for path in [*self._shared, *dotenv_files])
        folders = [str(packages.folder) for packages in self._packages]
        try:
            copy.build(files, digest([self.setup, str(self.root), sys.executable, folders, inputs]), self._run_setup)
        except _SetupFailed as failure:
            if not self.setup_may_fail:
                raise
            copy.hold(files)
            self.setup_failure = str(failure)
            self.notes.append(f"Today's `setup` fails in {self.shown}, which had none, so it was run without.")

    def _run_setup(self) -> None:
        assert self.setup
        shown = self.setup if isinstance(self.setup, str) else " ".join(self.setup)
        if sys.stderr.isatty():
            print(f"Setting up {self.shown}: {shown}", file=sys.stderr)
        with tempfile.TemporaryFile() as output:
            try:
                process = subprocess.Popen(
                    self.setup,
                    shell=isinstance(self.setup, str),
                    cwd=self.root,
                    env=_with_our_python(self._environment(self.root)),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise _SetupFailed(f"`setup` cannot be started in {self.shown}: {self.explained(error)}") from None
            watch(process.pid)
            try:
                status = process.wait()
            finally:
                end_tree(process.pid)
                process.wait()
            output.seek(max(0, output.seek(0, os.SEEK_END) - 2000))
            ending = output.read().decode(errors="replace").strip()
        if status:
            failure = f"`setup` ({shown}) ended with status {status} in {self.shown}."
            raise _SetupFailed("\n".join(filter(None, [failure, self.explained(ending), self.missing_file(ending)])))

    # Running its code

    def environment(self) -> dict[str, str]:
        self.make_ready()
        return self._environment(self.root)

    def _environment(self, cwd: Path) -> dict[str, str]:
        environment = os.environ | {"PWD": str(cwd)}
        if self.is_in_place:
            return environment
        own = [packages.folder for packages in self._packages if packages.folder]
        imports = [self._moved(path) for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path]
        # A command that `setup` or a variant starts must find the copy's package, not today's editable install.
        sources = [folder for folder in self._package_folders() if folder.endswith("src") and Path(folder).is_dir()]
        environment["PYTHONPATH"] = os.pathsep.join([*map(str, own), *imports, *sources])
        programs = [str(folder / "bin") for folder in own]
        for path in os.get_exec_path():
            programs.append(self._moved(path) if Path(self._moved(path)).is_dir() else path)
        environment["PATH"] = os.pathsep.join(programs)
        if self.version.copy:  # git must not take a repository above the cache for the project's
            environment["GIT_CEILING_DIRECTORIES"] = str(self.version.folder.parent)
        return environment

    def _moved(self, path: str) -> str:
        return str(self.version.moved(Path(path).absolute()))

    def _package_folders(self) -> list[str]:
        """Those from which a package is built."""
        if self.is_in_place:
            return []
        tops = [(self.version.folder / path).parent for path in self.version.files if path.endswith(_BUILD_FILES)]
        return [str(folder) for top in dict.fromkeys(tops) for folder in (top / "src", top)]

    @property
    def _cwd(self) -> Path:
        """Relative paths in the code must lead to this version too."""
        if self.is_in_place:
            return Path.cwd()
        cwd = self.version.moved(Path.cwd())
        return cwd if cwd.is_relative_to(self.version.folder) and cwd.is_dir() else self.root

    @property
    def workers(self) -> Workers:
        if self._workers is None:
            assert not self.version.is_closed, "its copy may hold another version by now"
            self.make_ready()
            own = [str(packages.folder) for packages in self._packages if packages.folder]
            hidden = [module for packages in self._packages for module in packages.hidden]
            redirect = Redirect(str(self.version.today), str(self.version.folder), self._package_folders(), hidden)
            path = [*own, *map(self._moved, import_path(self._versions.root))]
            self._workers = Workers(WorkerSettings(self.root, self._cwd, self._environment(self._cwd), path, redirect))
        return self._workers

    def read_eval(self) -> Any:
        """The settings of this version's Python eval, whose callables its workers then have. None if it has none."""
        assert self.eval
        self._has_eval = True
        try:
            return self.workers.set_up("markscheme.spec.python_file:settings_of_eval", *self.eval)
        except MarkschemeError as error:
            raise self._with_advice(error) from None

    def _workers_for(self, function: str) -> Workers:
        if function.startswith(PREFIX) and self.eval and not self._has_eval:
            self.read_eval()
        return self.workers

    def in_worker(self, function: str) -> bool:
        if not self.is_in_place:
            return not function.startswith("markscheme.")
        return self.eval is not None if function.startswith(PREFIX) else can_be_imported(function)

    def begin_import(self, function: str) -> None:
        """So that the two sides import their code at the same time."""
        self.make_ready()
        if self.can_run and self.in_worker(function) and not function.startswith(PREFIX):
            self.workers.begin_import(function)

    def require(self, function: str) -> None:
        self.make_ready()
        try:
            if self.can_run:
                self._workers_for(function).require(function)
        except MarkschemeError as error:
            raise self._with_advice(error) from None

    def ask(self, inspector: Callable[[Path, str], T], function: str) -> T:
        name = f"{inspector.__module__}:{inspector.__name__}"
        if (name, function) not in self._answers:
            self._answers[name, function] = self._workers_for(function).ask(name, self.root, function)
        answer: T = self._answers[name, function]
        return answer

    async def call(self, call: FunctionCall) -> FunctionResult:
        result = await self._workers_for(call.function).call(call)
        if result.error:
            self.stop_if_file_missing(result.error, result.traceback)
        return result

    def end_workers(self) -> None:
        if self._workers:
            self._workers.close()
            self._workers = None
            self._has_eval = False

    # Explaining its errors

    def explained(self, error: Exception | str) -> str:
        """A copy's path means nothing to the reader."""
        if not self.version.copy:
            return str(error)
        folder = str(self.version.folder)
        return str(error).replace(folder + os.sep, "").replace(folder, "the project's top folder")

    def _with_advice(self, error: MarkschemeError) -> MarkschemeError:
        return MarkschemeError(" ".join(filter(None, [str(error), self.missing_file(str(error))])))

    def stop_if_file_missing(self, error: str, traceback: str | None) -> None:
        """Both sides would fail alike on those cases, which would look like no change."""
        advice = self.missing_file(f"{traceback or ''}\n{error}")
        if advice:
            raise Stop(f"{self.explained(error).rstrip('.')}. {advice}")

    def missing_file(self, error: str) -> str | None:
        """What to do, if the error names a file that the copy lacks because git ignores it."""
        version = self.version
        absent = self._absent_files()
        if not absent:
            return None
        for name in _paths_in(error[-4000:].replace(str(version.folder) + os.sep, "")):
            for folder in (self._cwd, self.root, version.folder):
                path = Path(os.path.normpath(folder / name))
                inner = path.relative_to(version.folder).as_posix() if path.is_relative_to(version.folder) else ""
                is_ignored = any(copies.is_under(inner, other) for other in absent)
                if is_ignored and os.path.lexists(version.source / inner) and _is_absent(path):
                    return f"git ignores {inner}, so the copy of {self.shown} does not have it. {_BOTH_KEYS}"
        return None

    def missing_files(self) -> str | None:
        """What to do about an error that names no file."""
        absent = [path for path in self._absent_files() if not path.rpartition("/")[2].startswith(".")]
        if not absent:
            return None
        return f"The copy of {self.shown} lacks what git ignores: {listed(absent)}. {_BOTH_KEYS}"

    def _absent_files(self) -> list[str]:
        version = self.version
        if not version.copy:
            return []
        return [
            path
            for path in version.ignored
            if path.rpartition("/")[2] not in (*copies.NEVER_COPIED, ".env")
            and not any(copies.is_under(path, other) for other in self._shared)
            and not (version.source / path / "pyvenv.cfg").exists()
        ]


class _SetupFailed(MarkschemeError):
    pass


def _with_our_python(environment: dict[str, str]) -> dict[str, str]:
    """`python` in `setup` should have the project's packages, also where their environment was not activated."""
    if sys.prefix == sys.base_prefix or "VIRTUAL_ENV" in environment:
        return environment
    return environment | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(environment)])}


def _is_absent(path: Path) -> bool:
    """SQLite makes an empty file in place of one that is not there."""
    return not os.path.lexists(path) or (path.is_file() and not path.stat().st_size)


def _paths_in(error: str) -> list[str]:
    """Quoted text, words with a dot or a slash, and the files of modules that were not found."""
    names = [match[2] for match in re.finditer(r"""(['"`])([^'"`\n]{1,300})\1""", error)]
    names += [word.rstrip(".") for word in re.findall(r"[\w.~-]*[./\\][\w./\\~-]+", error)]
    for module in re.findall(r"No module named '([\w.]+)'", error):
        stem = module.replace(".", "/")
        names += [stem, f"{stem}.py", f"src/{stem}", f"src/{stem}.py"]
    return [name for name in dict.fromkeys(names) if "\0" not in name]


def can_be_imported(function: str) -> bool:
    """False for a function of ours, of the running script, or of a module that a notebook or a test made in memory."""
    module = function.partition(":")[0]
    if module == "__main__" or module.startswith("markscheme."):
        return False
    return module not in sys.modules or getattr(sys.modules[module], "__spec__", None) is not None


class Versions:
    """Makes each version once. While it is open, functions are run by the workers of `here`."""

    def __init__(self, root: Path, is_dry_run: bool = False) -> None:
        """`root` is the eval's folder. A dry run does not run `setup`, which may call models."""
        self.root = root.resolve()
        self.is_dry_run = is_dry_run
        self._versions: dict[tuple[Path, str], Version] = {}
        self._exits = contextlib.ExitStack()
        self.here = self.in_folder(self.root, copied=False)

    def __enter__(self) -> Self:
        copies.remove_abandoned_copies()
        self._exits.enter_context(self.here.running())
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        for version in self._versions.values():
            self._exits.callback(version.close)
        self._exits.close()

    def closing(self, close: Callable[[], None]) -> None:
        """Have something that reads a version's files closed with the versions."""
        self._exits.callback(close)

    def origins_at_commits(self) -> list[Origin]:
        versions = [version for version in self._versions.values() if version.commit and not version.is_closed]
        return [origin for version in versions for origin in version.origins.values()]

    def origin(self, version: Version, root: Path) -> Origin:
        if root not in version.origins:
            version.origins[root] = Origin(self, version, root)
        return version.origins[root]

    def _open(self, key: tuple[Path, str]) -> Version | None:
        version = self._versions.get(key)
        return version if version and not version.is_closed else None

    def at_revision(self, folder: Path, ref: str) -> Origin:
        """`folder` need not exist today."""
        repository = Repository.of(next(path for path in (folder, *folder.parents) if path.is_dir()))
        commit = repository.commit(ref)
        version = self._open((repository.top, commit))
        if not version:
            shown = commit[:7] if commit.startswith(ref) else f"{ref} ({commit[:7]})"
            version = Version(repository.top, repository.top, shown, repository)
            self._versions[repository.top, commit] = version
            version.commit = commit
            version.branch = repository.branch_named(ref.removesuffix("..."))
            version.copy = Copy(repository.top, "commit")
            try:
                version.copy.hold(version.files, is_partial=True)
            except BaseException:
                version.close()
                raise
        return self.origin(version, version.moved(folder))

    def in_folder(self, folder: Path, copied: bool) -> Origin:
        """`folder` stands for the eval's folder. Where it is in another clone, that clone stands for this one."""
        ours = project_folder(self.root)
        theirs = project_folder(folder)
        is_same_place = self.root.relative_to(ours) == folder.relative_to(theirs)
        repository = Repository.around(folder) if is_same_place else None
        today = ours if repository else self.root
        source = theirs if repository else folder
        key = source, "copy" if copied else "in place"
        version = self._open(key)
        if not version:
            shown = "the working tree" if folder == self.root else shown_path(folder)
            version = self._versions[key] = Version(today, source, shown, repository)
            if copied:
                version.copy = Copy(source, "tree")
        return self.origin(version, version.folder / folder.relative_to(source))
