"""An eval file and its store, and the files that a command may write beside them."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.label import Label
from markscheme.labels.labels_file import EvalLabels, labels_path, read_labels
from markscheme.spec.config import FILE_NAMES, Config, eval_name, load_config
from markscheme.spec.files import open_text, reading, shown_path
from markscheme.spec.python_eval import Eval, document_of
from markscheme.spec.python_file import read_eval, stop_if_reading
from markscheme.spec.yaml_file import Document, read_yaml
from markscheme.store.database import Database, parse_url
from markscheme.usercode.dotenv import use_dotenv
from markscheme.usercode.functions import current_imports

_NO_FILE = "<Eval>"  # stands for the eval file of an `Eval` that has none, in the current folder


_NOT_WRITTEN = (".xlsx", ".xls", ".pdf", ".docx")


class Project:
    """An eval file and the store of its runs.

    `path` is the file, its folder or an `Eval`; the default is the current folder. `db` is a database URL or the path
    of a SQLite file, in place of `.markscheme/` beside the eval file. Edits to the files are seen at the next call.
    """

    def __init__(self, path: str | os.PathLike[str] | Eval | None = None, db: str | None = None) -> None:
        self._eval = path if isinstance(path, Eval) else None
        if isinstance(path, Eval):
            path = path.file or _NO_FILE
        given = Path(os.path.abspath(path or "."))  # noqa: PTH100 - resolve() would follow a link out of its folder
        if given.is_dir():
            given = next((given / name for name in FILE_NAMES if (given / name).exists()), given / FILE_NAMES[0])
        self.path = given
        self.db = db
        self._named = path is not None


ProjectLike = Project | Eval | str | os.PathLike[str] | None


class Workspace:
    """A project, opened. Functions take a `Project` and work through this."""

    def __init__(self, project: Project) -> None:
        self.path = project.path
        self.db_url = project.db
        self._named = project._named
        self.root = self.path.parent
        self.folder = self.root / ".markscheme"
        self._store: Database | None = None
        self._eval = project._eval
        self._document: tuple[tuple[object, ...], Document] | None = None
        self._opening = threading.Lock()
        self._syncing = threading.Lock()
        self._labels_stamp: object = None

    @property
    def has_eval(self) -> bool:
        return self._eval is not None or self.path.exists()

    def document(self) -> Document:
        if self._eval:
            return document_of(self._eval)
        if not self.path.exists() and self.path.name in FILE_NAMES:
            raise NotFound(_no_eval_file(self.root))
        if not self.path.exists() and not self.path.suffix:
            raise NotFound(
                f"There is no eval file or folder {self.path.name}. For a variant: --variant {self.path.name}"
            )
        with reading(self.path):
            stat = self.path.stat()
        in_python = self.path.suffix == ".py"
        # The user's imports are made anew once a module that the file imports has been edited.
        stamp = stat.st_mtime_ns, stat.st_size, in_python and current_imports(self.root)
        if self._document is None or self._document[0] != stamp:
            if in_python:
                use_dotenv(self.root, self._dotenv)  # the file may make its clients as it is imported
            self._document = stamp, document_of(read_eval(self.path)) if in_python else read_yaml(self.path)
        return self._document[1]

    def config(self) -> Config:
        """The eval file as it is now, with the keys of `.env` loaded."""
        document = self.document()
        use_dotenv(self.root, self._dotenv)
        return load_config(self.path, document)

    def _dotenv(self) -> dict[str, str]:
        """The file beside the eval wins over that of the current folder, which is not read if it is another eval's."""
        here = Path.cwd()
        values = dict[str, str]()
        is_shared = self.root.is_relative_to(here) or not any((here / name).exists() for name in FILE_NAMES)
        for file in dict.fromkeys([*[here / ".env"] * is_shared, self.root / ".env"]):
            if file.is_file():
                from dotenv import dotenv_values

                with open_text(file) as stream:
                    values |= {name: value for name, value in dotenv_values(stream=stream).items() if value is not None}
        return values

    @property
    def name(self) -> str | None:
        """None where a store is opened with no eval file: then every eval's runs are in view."""
        if self.db_url and not self._named and not self.has_eval:
            return None
        return eval_name(self.path, self.document())

    @property
    def flags(self) -> list[str]:
        """Those that name this project on the command line. A database's URL is left out, as it may hold a password."""
        is_default = self.path.name in FILE_NAMES
        where = shown_path(self.root if is_default else self.path)
        of_eval = [] if not self.path.exists() or (is_default and self.root == Path.cwd()) else ["--eval", where]
        return of_eval + (["--db", self.db_url] if self.db_url and "://" not in self.db_url else [])

    @property
    def has_store(self) -> bool:
        url = parse_url(self.db_url or str(self.folder / "store.db"))
        return url.drivername != "sqlite" or Path(str(url.database)).exists()

    @property
    def labels_file(self) -> Path | None:
        """None where the eval file has no `labels`, or a store was opened without an eval file."""
        return labels_path(self.path, self.document()) if self.has_eval else None

    @property
    def labels(self) -> EvalLabels:
        return EvalLabels(self.store, self.name, self.labels_file)

    @property
    def store(self) -> Database:
        """With the labels that the labels file has now."""
        if self._store is None and self.labels_file and not self.has_store:
            self._check_labels(read_labels(self.labels_file))  # a mistake must not leave a store behind
        db = self.open_store()
        self.sync_labels(db)
        return db

    def sync_labels(self, db: Database) -> None:
        file = self.labels_file
        if file is None:
            return
        with self._syncing:
            with reading(file):
                stat = file.stat() if file.exists() else None
            stamp = self.name, file, stat and (stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size)
            if stamp != self._labels_stamp:
                EvalLabels(db, self.name, file).sync(self._check_labels)
                self._labels_stamp = stamp

    def _check_labels(self, labels: Sequence[Label]) -> None:
        if not any(label.grader for label in labels):
            return
        from markscheme.labels.calibration import check_labels
        from markscheme.spec.suite import load_suite

        try:
            suite = load_suite(self.config())
        except MarkschemeError:  # people can review while another part of the eval is being fixed
            return
        check_labels(suite, labels)

    def open_store(self) -> Database:
        with self._opening:
            if self._store is None:
                if not self.db_url:
                    self.document()  # a mistyped path must not leave a store behind
                    self.make_folder()
                self._store = Database(parse_url(self.db_url or str(self.folder / "store.db")))
            return self._store

    def make_folder(self) -> Path:
        with contextlib.suppress(OSError):  # whatever is written there next explains the failure
            self.folder.mkdir(exist_ok=True)
            if not (self.folder / ".gitignore").exists():
                (self.folder / ".gitignore").write_text("*\n")
        return self.folder


def open_project(project: ProjectLike) -> Workspace:
    """One workspace for each `Project`, so that a long-lived one keeps its connections."""
    stop_if_reading()
    if not isinstance(project, Project | Eval | str | os.PathLike | None):
        kind = type(project).__name__
        raise MarkschemeError(f"A project is the path of an eval file, an Eval or a Project, not {kind}.")
    project = project if isinstance(project, Project) else Project(project)
    workspace: Workspace = vars(project).setdefault("_workspace", Workspace(project))
    return workspace


def _no_eval_file(folder: Path) -> str:
    others = sorted(file.name for pattern in ("*.yaml", "*.yml", "eval*.py") for file in folder.glob(pattern))
    where = "this folder" if folder == Path.cwd() else shown_path(folder)
    named = f", or name yours: --eval {others[0]}" if others else ", or name an eval file with --eval."
    return f"There is no markscheme.yaml in {where}. Run `markscheme init` to start one{named}"


def output_path(out: str | os.PathLike[str], project: ProjectLike) -> Path:
    workspace = open_project(project)
    path = Path(out).absolute()
    if path.suffix.lower() in _NOT_WRITTEN:
        raise MarkschemeError(
            f"markscheme writes no {path.suffix} files. Excel opens a .csv export; print an .html report."
        )
    ours = [workspace.path.name, ".env", ".markscheme/store.db", os.path.abspath(workspace.db_url or "")]  # noqa: PTH100
    with contextlib.suppress(MarkschemeError):  # stored runs can be written out while the eval file is being fixed
        ours += _files_in(workspace.document().value)
    if os.path.isfile(path) and (path.suffix == ".py" or any(_same(path, workspace.root / name) for name in ours)):  # noqa: PTH113
        raise MarkschemeError(f"{out} is part of the eval, so it was not overwritten. Choose another name.")
    return path


def _files_in(value: Any) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield from (
            [item] if key in ("file", "cases", "answers", "labels") and isinstance(item, str) else _files_in(item)
        )


def _same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return False
