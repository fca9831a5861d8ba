"""Tells the user's files from those of Python, of installed packages and of markscheme."""

import os
import sysconfig
from pathlib import Path

_OURS = str(Path(__file__).parent.parent) + os.sep
_PYTHON = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def is_library(file: str | Path) -> bool:
    path = f"{file}{os.sep}"
    return path.startswith((_OURS, *_PYTHON, "<frozen")) or any(
        f"{os.sep}{folder}{os.sep}" in path for folder in ("site-packages", "dist-packages")
    )


def project_folder(root: Path) -> Path:
    """The repository that holds the eval's folder, since its code may be above it. Else that folder."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
