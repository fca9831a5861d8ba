"""Which resamples a job drew. It is stored, so that a later `compare` gives the same verdict."""

from pydantic import Field

from markscheme.core.results import Value


class Resampling(Value):
    """The resamples themselves are stored as attempts."""

    rounds: int  # the most that may be drawn over all cases
    baseline_most: int | None = None  # for a baseline that is not called: its spares
    drawn: dict[str, tuple[int, int]] = Field({})  # by case: of the baseline, and of the candidate
    # What the job before this one found. It is looked at again, whatever the first attempts show.
    suspects: list[str] = Field([])
    suspected: bool = False
    # What this one found, once it has finished.
    finished: bool = False
    broke: list[str] = Field([])
    spread: bool = False  # a drop over all cases was shown, or could not be ruled out
    undecided: bool = False
    stopped_on: str | None = None  # the metric on which `--stop-early` ended the run
    stopped_after: int | None = None
