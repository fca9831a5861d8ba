"""A rubric's scales: the labels that a judge may give, and what each is worth."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator

from markscheme.core.errors import suggest
from markscheme.graders.reply import Label


@dataclass(frozen=True)
class Scale:
    values: dict[Label, float]
    wording: str

    @property
    def numeric(self) -> bool:
        return "pass" not in self.values

    @property
    def low(self) -> float:
        return min(self.values.values())

    @property
    def high(self) -> float:
        return max(self.values.values())


NAMED = {
    "five_star": Scale({star: float(star) for star in range(1, 6)}, "a whole number from 1 (worst) to 5 (best)"),
    "pass_fail": Scale({"pass": 1.0, "fail": 0.0}, '"pass" or "fail"'),
    "pass_fail_critical": Scale(
        {"pass": 1.0, "fail": 0.0, "critical": -1.0},
        '"pass", "fail", or "critical" for a failure so serious that it must never reach a user',
    ),
}


def scale_of(setting: str | dict[int, str]) -> Scale:
    if isinstance(setting, str):
        return NAMED[setting]
    levels = "".join(f"\n  {level}: {setting[level]}" for level in sorted(setting))
    return Scale({level: float(level) for level in sorted(setting)}, f"the number of the level that fits best:{levels}")


def _known_scale(setting: Any) -> str | dict[int, str]:
    if not isinstance(setting, dict):
        if not isinstance(setting, str) or setting not in NAMED:
            hint = suggest(str(setting), NAMED)
            raise ValueError(f"`{setting}` is not a scale. {hint} Or describe levels, as in {{1: poor, 2: good}}")
        return setting
    if not all(str(level).removeprefix("-").isdecimal() for level in setting):
        raise ValueError("levels are numbered with whole numbers, as in {1: poor, 2: good}")
    if len(setting) < 2 or not all(isinstance(text, str) and text.strip() for text in setting.values()):
        raise ValueError("a scale needs at least two levels, each described in words")
    return {int(level): text for level, text in setting.items()}


ScaleSetting = Annotated[
    str | dict[int, str],
    PlainValidator(
        _known_scale,
        json_schema_input_type=Literal["five_star", "pass_fail", "pass_fail_critical"] | dict[str, str],
    ),
    PlainSerializer(lambda scale: scale if isinstance(scale, str) else {str(k): v for k, v in scale.items()}),
]
