"""`import logs` and `import promptfoo`: an eval made from a log, or from another tool's suite."""

import os
from dataclasses import dataclass
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.importers.logs.eval_files import LogImport, import_log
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


def import_logs(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    sample: int | None = None,
    diverse: bool = False,
    seed: int = 0,
    append: bool = False,
    keep_personal_data: bool = False,
    encoding: str = "utf-8",
) -> LogImport:
    """Write an eval into the folder `out`, from chat logs, a data set or spans. No file is ever overwritten.

    `append` adds to the eval that is there the records that it lacks. `diverse` makes `sample` cover the log's topics.
    """
    if sample is not None and sample < 1:
        raise MarkschemeError(f"The sample is {sample}. It must be at least 1.")
    if diverse and sample is None:
        raise MarkschemeError("`--diverse` chooses a sample. Give its size: --sample 200")
    path = Path(file).absolute()
    return import_log(path, Path(out).absolute(), sample, diverse, seed, encoding, append, not keep_personal_data)
