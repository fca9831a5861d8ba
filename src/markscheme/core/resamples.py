"""What was learned about a comparison beyond the runs' own results. It is stored, so a later `compare` agrees."""

from typing import Literal

from pydantic import AliasChoices, Field

from markscheme.core.results import Value

# Where the baseline's resamples come from: a variant run beside the candidate, an earlier run's variant called
# again, spare samples saved with an earlier run, or nowhere.
BaselineSource = Literal["live", "stored", "spares", "none"]
Sides = tuple[list[float | None], list[float | None]]  # the baseline's values and the candidate's; None if not scored


class Confirmation(Value):
    """The aliases are the names that 0.1.0 stored."""

    source: BaselineSource = "live"
    stored_baseline: bool = False  # how 0.1.0 said that `source` is "stored"
    resamples: int = Field(0, validation_alias=AliasChoices("resamples", "retries"))  # the most drawn of any case
    drawn: dict[str, int] = Field({})  # by case, where it has fewer than `resamples`
    fresh: dict[str, dict[str, Sides]] = Field({})  # by case, then metric
    crossings: dict[str, dict[str, Sides]] = Field({})  # by case, then red line: 1 where it was crossed
    unfinished: bool = Field(False, validation_alias=AliasChoices("unfinished", "begun"))
    stopped_on: str | None = None  # the metric on which `--stop-early` ended the run
    stopped_after: int | None = None

    def count(self, case: str) -> int:
        """How many resamples of this case were drawn."""
        return self.drawn.get(case, self.resamples) if case in self.fresh else 0

    @property
    def baseline_is_earlier(self) -> bool:
        """Whether the baseline's first results and its resamples are from different days."""
        return self.source == "stored" or self.stored_baseline
