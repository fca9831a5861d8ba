"""Answers that were given earlier, from a file."""

from pydantic import Field

from markscheme.core.settings import DataSource
from markscheme.variants.base import Variant


class RecordedVariant(Variant):
    """Answer records, by case id. The runner reads the file, and nothing is called."""

    answers: DataSource = Field(description="A file of answer records.")
