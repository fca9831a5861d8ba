"""Gives each side of a comparison the packages that its own lock or requirements files name.

Both sides use the installed packages, except those on which their files differ. uv installs a side's own releases of
those into a cached folder, which comes first on its import path. So an unchanged package is never downloaded, and is
the same on both sides even where no file pins it.
"""

import contextlib
import hashlib
import json
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import digest
from markscheme.core.text import listed, shorten
from markscheme.execution.versions.cache_folder import CacheEntry, remove, remove_old_entries
from markscheme.spec.files import read_text

_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock*.toml")
_REQUIREMENTS = ("requirements*.txt", "*-requirements.txt", "requirements/*.txt")
_CONDA_FILES = ("pixi.lock", "conda-lock.yml", "environment.yml", "environment.yaml")
_NODE_LOCKS = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb")
_INCLUDE = re.compile(r"(?:-r|--requirement|-c|--constraint)[ =]*(.+)")
_SOURCE_OPTION = re.compile(r"-[fi]|--(find-links|index-url|extra-index-url|no-index)")


@dataclass(frozen=True)
class Packages:
    """What one side has that the installed packages do not give it."""

    folder: Path | None = None  # comes first on the import path
    hidden: tuple[str, ...] = ()  # modules that are installed, and that only the other side requires


@dataclass
class Declared:
    """The packages that one side's files name for this platform."""

    folder: Path  # where uv is run, so that it finds the project's own settings
    lines: dict[str, set[str]] = field(default_factory=dict)  # by package
    options: list[str] = field(default_factory=list)  # lines that say where packages come from
    is_locked: bool = True  # the packages that they need are named too
    unread: dict[str, str] = field(default_factory=dict)  # why, by a line or a file's digest. Only a change matters.

    def add(self, line: str) -> None:
        requirement = Requirement(line)
        if requirement.marker is None or _applies(str(requirement.marker)):
            requirement.marker = None
            requirement.name = canonicalize_name(requirement.name)
            self.lines.setdefault(requirement.name, set()).add(str(requirement))

    def identities(self, name: str) -> set[str]:
        return {_identity(line) for line in self.lines.get(name, ())}


def _identity(line: str) -> str:
    """A local file is told by its content, since each side has it in a folder of its own."""
    url = Requirement(line).url or ""
    if url.startswith("file:"):
        with contextlib.suppress(OSError):
            return hashlib.sha256(Path(url2pathname(urlsplit(url).path)).read_bytes()).hexdigest()
    return line


@dataclass(frozen=True)
class Side:
    top: Path
    root: Path  # the eval's folder

    def files(self, patterns: Iterable[str]) -> list[Path]:
        """In the eval's folder, and in those above it."""
        folders = [folder for folder in (self.root, *self.root.parents) if folder.is_relative_to(self.top)]
        found = [file for folder in folders for pattern in patterns for file in sorted(folder.glob(pattern))]
        return [file for file in found if file.is_file()]

    def contents(self, patterns: Iterable[str]) -> dict[str, bytes]:
        return {file.relative_to(self.top).as_posix(): file.read_bytes() for file in self.files(patterns)}


def changed_files(old: Side, new: Side, patterns: Iterable[str]) -> list[str]:
    then = old.contents(patterns)
    now = new.contents(patterns)
    return sorted(name for name in then | now if then.get(name) != now.get(name))


# Python


@dataclass(frozen=True)
class PythonDifference:
    old: Declared
    new: Declared
    names: list[str]

    def describe(self) -> str:
        changes = [f"{name} {_shown(self.old, name)} → {_shown(self.new, name)}" for name in self.names]
        in_both = [name for name in self.names if name in self.old.lines and name in self.new.lines]
        same = [name for name in in_both if all(map(_is_installed, self.old.lines[name] | self.new.lines[name]))]
        unmeasured = f" Both allow the installed release of {listed(same)}, so both run with it." if same else ""
        return f"{listed(changes, 20)}.{unmeasured}"

    def old_packages(self) -> Packages:
        folder = _install(self.old, self.new, self.names)
        needed = _needed_by([*self.old.lines, "markscheme"], folder)
        return Packages(
            folder, tuple(module for name in self.names if name not in needed for module in _modules_of(name))
        )

    def new_packages(self) -> Packages:
        """The user may have edited the file, and not installed from it."""
        return Packages(_install(self.new, self.old, self.names))


def python_difference(old: Side, new: Side) -> PythonDifference | None:
    """None if both name the same packages. Raises MarkschemeError if that cannot be told."""
    conda = changed_files(old, new, _CONDA_FILES)
    if conda:
        raise MarkschemeError(f"{listed(conda)} changed, and conda's packages cannot be installed with uv.")
    if not old.files([*_LOCKS, *_REQUIREMENTS, "pyproject.toml"]):
        return None  # nothing says what it needed
    is_lock_changed = bool(changed_files(old, new, _LOCKS))
    then = _declared(old, is_lock_changed)
    now = _declared(new, is_lock_changed)
    for changed in then.unread.keys() ^ now.unread.keys():
        raise MarkschemeError((then.unread | now.unread)[changed])
    names = sorted(name for name in then.lines | now.lines if then.identities(name) != now.identities(name))
    return PythonDifference(then, now, names) if names else None


def _shown(declared: Declared, name: str) -> str:
    if name not in declared.lines:
        return "absent"
    wanted = [Requirement(line) for line in sorted(declared.lines[name])]
    releases = [item.url.rpartition("/")[2] if item.url else str(item.specifier) or "any" for item in wanted]
    return ", ".join(release.removeprefix("==") for release in releases)


def _declared(side: Side, with_locks: bool) -> Declared:
    locks = side.files(_LOCKS)
    unlocked = [file for file in side.files(["pyproject.toml"]) if not locks]
    others = [*side.files(_REQUIREMENTS), *unlocked]
    declared = Declared(next((file.parent for file in [*locks, *others]), side.top))
    for file in [*(locks if with_locks else ()), *others]:
        try:
            _read(file, declared)
        except (ValueError, KeyError, TypeError, AttributeError, OSError, MarkschemeError) as error:
            why = f"{file.relative_to(side.top)} cannot be read: {shorten(str(error), 400)}"
            declared.unread[hashlib.sha256(file.read_bytes()).hexdigest()] = why
    return declared


def _read(file: Path, declared: Declared) -> None:
    if file.suffix == ".txt":
        declared.is_locked = False
        _read_requirements(_text(file), file.parent, declared, {file.resolve()})
    elif file.name == "pyproject.toml":
        declared.is_locked = False
        project = tomllib.loads(_text(file)).get("project", {})
        for lines in [project.get("dependencies", []), *project.get("optional-dependencies", {}).values()]:
            for line in lines:
                declared.add(line)
    elif file.name == "uv.lock":
        _read_requirements(_exported(file.parent), file.parent, declared, set())
    elif file.name == "Pipfile.lock":
        lock = json.loads(_text(file))
        for name, package in (lock.get("develop", {}) | lock["default"]).items():
            _add_locked(declared, package | {"name": name})
    else:
        lock = tomllib.loads(_text(file))
        for package in lock.get("package") or lock.get("packages", []):
            _add_locked(declared, package)


def _text(file: Path) -> str:
    return read_text(file, limits.DOCUMENT_BYTES)


def _exported(folder: Path) -> str:
    flags = ["export", "--frozen", "--all-packages", "--no-emit-workspace", "--no-hashes"]
    with contextlib.suppress(MarkschemeError):  # a project may have extras that exclude each other
        return _uv(folder, *flags, "--all-extras")
    return _uv(folder, *flags)


def _add_locked(declared: Declared, package: dict[str, Any]) -> None:
    """An entry of Poetry's, PDM's, Pipenv's or the standard lock file."""
    markers = package.get("markers") or package.get("marker") or {}
    markers = list(markers.values()) if isinstance(markers, dict) else [markers]
    source = package.get("source") or package.get("vcs") or {}
    is_own_code = source.get("type") == "directory" or package.keys() & {"path", "directory"}
    if is_own_code or (markers and not any(map(_applies, markers))):
        return
    if "git" in package or source.get("type") == "git":
        commits = [source.get("resolved_reference"), source.get("commit-id"), package.get("revision")]
        commit = next(filter(None, commits), None) or package["ref"]
        declared.add(f"{package['name']} @ git+{package.get('git') or source['url']}@{commit}")
    elif source.get("type") in ("url", "file"):
        url = source["url"] if source["type"] == "url" else (declared.folder / source["url"]).resolve().as_uri()
        declared.add(f"{package['name']} @ {url}")
    else:
        declared.add(f"{package['name']}=={package['version'].removeprefix('==')}")
        if source.get("type") == "legacy":
            declared.options.append(f"--extra-index-url {source['url']}")


def _applies(marker: str) -> bool:
    """One that depends on a chosen extra or group is taken to apply."""
    return bool(re.search(r"\b(extras?|dependency_groups)\b", marker)) or Marker(marker).evaluate()


def _read_requirements(text: str, folder: Path, declared: Declared, seen: set[Path]) -> None:
    for written in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", written).strip()
        line = re.sub(r"^(-e|--editable)[ =]*", "", line)
        included = _INCLUDE.fullmatch(line)
        if included:
            file = (folder / included[1]).resolve()
            if file not in seen:
                _read_requirements(_text(file), file.parent, declared, seen | {file})
        elif _SOURCE_OPTION.match(line):
            option, *place = re.split(r"[ =]+", line, maxsplit=1)
            is_local = place and (folder / place[0]).exists()
            declared.options.append(f"{option} {(folder / place[0]).resolve().as_uri()}" if is_local else line)
        elif line and not line.startswith("-"):
            try:
                named = _named(line, folder)
                if named:
                    declared.add(named)
            except ValueError:
                declared.unread[line] = f"The requirement `{shorten(line)}` cannot be read."


def _named(line: str, folder: Path) -> str | None:
    """As `NAME @ URL` where it is only a path or an address. None for a folder, which is the project's own code."""
    if line.endswith((".whl", ".tar.gz")) and "@" not in line:
        file_name = line.rpartition("/")[2]
        name = parse_wheel_filename(file_name)[0] if line.endswith(".whl") else parse_sdist_filename(file_name)[0]
        return f"{name} @ {line if '://' in line else (folder / line).resolve().as_uri()}"
    if "://" in line and "@" not in line.partition("://")[0]:
        egg = re.search(r"[#&]egg=([\w.-]+)", line)
        name_in_address = re.sub(r"(\.git)?([@#].*)?$", "", line.rstrip("/").rpartition("/")[2])
        return f"{egg[1] if egg else name_in_address} @ {line}"
    try:
        Requirement(line)
    except InvalidRequirement:
        if (folder / re.split(r"[\[;]", line)[0].strip()).is_dir():
            return None
        raise
    return line


def _install(side: Declared, other: Declared, names: list[str]) -> Path | None:
    """The folder of this side's releases of these packages. None if the installed ones will do."""
    wanted: list[str] = []
    for name in names:
        own = side.lines.get(name, set())
        wanted += sorted(own - other.lines.get(name, set()) or own)
    wanted = [line for line in wanted if not _is_installed(line)]
    if not wanted:
        return None
    installed = sorted({f"{item.name}=={item.version}" for item in metadata.distributions() if item.name})
    key = digest([sys.executable, sys.version, [_identity(line) for line in wanted], side.options, installed])
    with CacheEntry("packages", key).locked() as folder:
        if not (folder / "complete").exists():
            remove(folder / "site-packages")
            pins = wanted if side.is_locked else _with_what_they_need(side, wanted, installed, folder)
            (folder / "install.txt").write_text("\n".join([*side.options, *pins]), "utf-8")
            target = ["--target", str(folder / "site-packages"), "--python", sys.executable]
            target.append("--compile-bytecode")  # or this side's first attempts would be slower for it
            _uv(side.folder, "pip", "install", "--no-deps", *target, "-r", str(folder / "install.txt"))
            (folder / "complete").touch()
    remove_old_entries("packages", locked_in_use=False)
    return folder / "site-packages"


def _with_what_they_need(side: Declared, wanted: list[str], installed: list[str], folder: Path) -> list[str]:
    names = {Requirement(line).name for line in wanted}
    pinned = [min(lines) for name, lines in side.lines.items() if name not in names and len(lines) == 1]
    constraints = [re.sub(r"\[.*?\]", "", line) for line in pinned if "@" not in line]
    texts = {"wanted.in": [*side.options, *wanted], "constraints.txt": constraints, "resolved.txt": installed}
    for name, lines in texts.items():  # uv keeps the releases that its output file already has, where it can
        (folder / name).write_text("\n".join(lines), "utf-8")
    files = [str(folder / "wanted.in"), "-c", str(folder / "constraints.txt"), "-o", str(folder / "resolved.txt")]
    resolved = Declared(side.folder)
    _read_requirements(_uv(side.folder, "pip", "compile", "--python", sys.executable, *files), folder, resolved, set())
    return [line for lines in resolved.lines.values() for line in lines if not _is_installed(line)]


def _is_installed(line: str) -> bool:
    requirement = Requirement(line)
    if requirement.name == "markscheme":  # both sides are run by this one
        return True
    try:
        version = metadata.version(requirement.name)
    except metadata.PackageNotFoundError:
        return False
    return not requirement.url and requirement.specifier.contains(version, prereleases=True)


def _needed_by(names: list[str], folder: Path | None) -> set[str]:
    """These packages, and all that they may need, whatever the platform or the extras."""
    path = [str(folder), *sys.path] if folder else sys.path
    needed: set[str] = set()
    waiting = list(names)
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name not in needed:
            needed.add(name)
            found = next(iter(metadata.distributions(name=name, path=path)), None)
            waiting += [re.split(r"[^\w.-]", line)[0] for line in (found.requires if found else None) or ()]
    return needed


def _modules_of(name: str) -> Iterator[str]:
    """Not a namespace such as `google`, which other packages share."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files(name) or ():
            if file.suffix == ".py" and (len(file.parts) == 1 or file.parts[1:] == ("__init__.py",)):
                yield file.parts[0].removesuffix(".py")


def _uv(folder: Path, *args: str) -> str:
    from uv import find_uv_bin

    environment = dict(os.environ)
    for name in ("INDEX_URL", "EXTRA_INDEX_URL"):  # a team's own index is often set for pip alone
        if f"PIP_{name}" in environment:
            environment.setdefault(f"UV_{name}", environment[f"PIP_{name}"])
    command = [find_uv_bin(), "--no-python-downloads", "--color", "never", *args]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise MarkschemeError(f"uv says: {shorten(done.stderr.decode(errors='replace'), 600)}")
    return done.stdout.decode()


# Node


def node_difference(old: Side, new: Side) -> str | None:
    """The packages that differ, or else the files. None if both sides name the same ones."""
    files = changed_files(old, new, _NODE_LOCKS)
    then = _node_releases(old)
    now = _node_releases(new)
    names = sorted(name for name in then | now if then.get(name) != now.get(name))
    changes = [f"{name} {then.get(name, 'absent')} → {now.get(name, 'absent')}" for name in names]
    return listed(changes or files, 20) or None


def _node_releases(side: Side) -> dict[str, str]:
    releases: dict[str, str] = {}
    for file in side.files(["package.json", "package-lock.json"]):
        with contextlib.suppress(ValueError, AttributeError, TypeError):  # npm will say what is wrong with it
            data = json.loads(file.read_bytes())
            if file.name == "package.json":
                releases |= data.get("devDependencies", {}) | data.get("dependencies", {})
            for path, package in data.get("packages", {}).items():
                if "node_modules/" in path and "version" in package:
                    releases[path.removeprefix("node_modules/")] = package["version"]
    return releases
