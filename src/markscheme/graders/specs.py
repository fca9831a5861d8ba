"""A spec says what behaviour a rubric is about. Ready ones are data, in specs.toml."""

import re
import tomllib
from functools import cache
from importlib import resources
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from markscheme.core.errors import suggest
from markscheme.core.settings import Prose, Settings


@cache
def ready_specs() -> dict[str, dict[str, Any]]:
    return tomllib.loads(resources.files(__package__).joinpath("specs.toml").read_text("utf-8"))


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Texts = Annotated[list[Prose], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]


class Spec(Settings):
    type: str = Field(
        "desired_behaviour", description="`desired_behaviour`, `issue`, a ready spec's name, or a name of your own."
    )
    definition: Prose | None = Field(None, description="The behaviour. It is added to a ready spec's own.")
    good_examples: Texts = Field([], description="Answers that should pass.")
    bad_examples: Texts = Field([], description="Answers that should fail.")

    @model_validator(mode="after")
    def _defined(self) -> Self:
        if not self.definition and not self.ready:
            raise ValueError(
                f"`{self.type}` is not a ready spec, so it needs a `definition`. {suggest(self.type, ready_specs())}"
            )
        return self

    @property
    def ready(self) -> dict[str, Any]:
        return ready_specs().get(re.sub(r"[\s-]+", "_", self.type.lower()), {})

    def extended(self, rubric: str | None) -> "Spec":
        """A ready spec in full, followed by the user's additions. Any other spec is complete as it is."""
        ready = self.ready
        if not ready:
            return self
        return Spec(
            type=ready["type"],
            definition="\n\n".join(filter(None, (ready["definition"], self.definition, rubric))),
            good_examples=[*ready.get("good_examples", []), *self.good_examples],
            bad_examples=[*ready.get("bad_examples", []), *self.bad_examples],
        )


def _by_name(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


SpecSetting = Annotated[Spec, BeforeValidator(_by_name, json_schema_input_type=Spec | str)]
