"""Answers that were given earlier, from a file."""

from typing import ClassVar

from pydantic import Field

from markscheme.core.settings import DataFile, DataSource
from markscheme.variants.base import Variant


class RecordedVariant(Variant):
    """Answer records, by case id. The runner reads the file, and nothing is called."""

    can_resample: ClassVar[bool] = False
    has_versions: ClassVar[bool] = True

    answers: DataSource = Field(description="A file of answer records.")

    @property
    def answers_are_kept(self) -> bool:
        return True

    @property
    def answered_by(self) -> str:
        return self.answers.file

    @property
    def answers_file(self) -> DataFile:
        return self.answers

    def fields_read(self) -> list[str]:
        return ["input"]
