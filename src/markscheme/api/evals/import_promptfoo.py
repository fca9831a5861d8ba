"""`import promptfoo`: an eval made from a promptfoo suite."""

import os
from dataclasses import dataclass
from pathlib import Path

from markscheme.importers.promptfoo.convert import convert
from markscheme.importers.promptfoo.suite_files import Remark
from markscheme.spec.writing import write_new_files

_CONFIG_NAMES = ("promptfooconfig.yaml", "promptfooconfig.yml", "promptfooconfig.json")


@dataclass(frozen=True)
class PromptfooImport:
    files: list[Path]
    variants: list[str]
    cases: int
    assertions: int  # of all cases; one of `defaultTest` counts for each
    converted: int
    needs_javascript: bool  # the eval needs the `javascript` extra
    not_converted: list[Remark]  # each with what to do


def import_promptfoo(file: str | os.PathLike[str], out: str | os.PathLike[str]) -> PromptfooImport:
    """Write an eval into the folder `out`, from a promptfoo config. No file is ever overwritten."""
    path = Path(file).absolute()
    folder = Path(out).absolute()
    if path.is_dir():
        path = next((path / name for name in _CONFIG_NAMES if (path / name).exists()), path / _CONFIG_NAMES[0])
    made = convert(path, folder)
    files = write_new_files(folder, {name: [text] for name, text in made.files.items()})
    return PromptfooImport(
        files, made.variants, made.cases, made.assertions, made.converted, made.needs_javascript, made.remarks
    )
