"""The base of every request's JSON body."""

import re

from pydantic import ConfigDict, field_validator

from markscheme.core.jsontext import as_text
from markscheme.core.settings import Settings


class RequestModel(Settings):
    """What a request may hold. Any other key is refused."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns when one is built as late as its first request

    @field_validator("*", mode="before")
    @classmethod
    def _whole_characters(cls, value: object) -> object:
        if re.search("[\ud800-\udfff]", as_text(value)):
            raise ValueError("it holds half of a character, which no file or store can keep")
        return value
