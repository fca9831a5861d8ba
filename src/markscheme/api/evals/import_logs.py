"""`import logs`: an eval made from a log, with the log's answers as the variant `logged`."""

import os
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.importers.logs.eval_files import LogImport, import_log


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
