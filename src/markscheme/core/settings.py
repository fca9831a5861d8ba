"""The base of everything that a user writes in an eval file, and readable validation errors."""

import typing
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from markscheme.core.errors import MarkschemeError, nearest, suggest
from markscheme.core.jsontext import as_text
from markscheme.core.text import shorten

KeyPath = tuple[str | int, ...]


class Invalid(MarkschemeError, ValueError):
    """A setting is wrong. `path` leads to it, so that whoever read the file can add the line."""

    def __init__(self, path: KeyPath, message: str) -> None:
        where = ".".join(str(key) for key in path)
        super().__init__(f"{where}: {message}" if where else message)
        self.path = path
        self.message = message

    def under(self, *keys: str | int) -> "Invalid":
        return Invalid((*keys, *self.path), self.message)


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )

    @classmethod
    def read(cls, data: Any, *path: str | int) -> Self:
        """Validate `data`, found at `path`, or raise Invalid."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise _explain(cls, data, error).under(*path) from None

    def written(self) -> dict[str, Any]:
        """The settings that differ from their defaults, so a key added later changes no revision."""
        return self.model_dump(mode="json", exclude_defaults=True)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it must not be empty")
    return text


Prose = Annotated[str, AfterValidator(_not_blank)]


REQUEST_SETTINGS = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed", "stop", "reasoning_effort")


def unknown_key(key: str, known: Sequence[str], value: Any) -> str:
    hint = suggest(key, known)
    if "：" in key:
        hint = "Its colon is the full-width one; YAML needs `: `."
    elif key in REQUEST_SETTINGS and "params" in known:
        hint = f"What is sent to the model goes under `params`: params: {{{key}: {as_text(value)}}}"
    elif value is None and not nearest(key, known):
        hint += " Inside { }, text that holds a comma needs quotes."
    return f"unknown key `{key}`. {hint}"


def _explain(model: type[BaseModel], data: Any, error: ValidationError) -> Invalid:
    # A mistyped key also makes the right key look missing; the typo is the one to report.
    errors = error.errors()
    first = max(errors, key=lambda item: (item["type"] == "extra_forbidden", len(item["loc"])))
    path = _path_in(data, first["loc"])
    if first["type"] == "extra_forbidden":
        key = str(first["loc"][-1])
        return Invalid(path, unknown_key(key, _keys_at(model, path[:-1]), first["input"]))
    if first["type"] == "missing":
        return Invalid(path, f"the key `{first['loc'][-1]}` is missing.")
    if first["type"] == "value_error":
        cause = first["ctx"]["error"]
        if isinstance(cause, Invalid):
            return cause.under(*path)
        return Invalid(path, str(cause).rstrip(".") + ("" if str(cause).endswith("?") else "."))
    found = shorten(as_text(first["input"]), 60)
    if first["type"] in ("model_type", "dict_type"):
        keys = _keys_at(model, path) if first["type"] == "model_type" else []
        like = f", such as {{{keys[0]}: ...}}" if keys else " of keys to values"
        return Invalid(path, f"it should be a mapping{like}, but is `{found}`.")
    return Invalid(path, f"{first['msg'].replace('Input', 'it', 1)}, but is `{found}`.")


def _path_in(data: Any, location: KeyPath) -> KeyPath:
    """The parts of pydantic's location that are the user's keys, without its names for union members."""
    path = []
    for key in location:
        if (isinstance(data, dict) and key in data) or (isinstance(data, list) and isinstance(key, int)):
            data = data[key]  # type: ignore[index]
            path.append(key)
    return tuple(path)


def _keys_at(model: type[BaseModel], path: KeyPath) -> list[str]:
    for key in path:
        if field := model.model_fields.get(str(key)):
            model = _model_in(field.annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)


class DataFile(Settings):
    """A file of cases, answers or labels, and how to read it."""

    file: Prose = Field(description="The file, relative to the eval file.")
    encoding: str = Field("utf-8", description="Its text encoding, such as `gb18030` or `utf-16`.")
    columns: dict[str, str] = Field({}, description="Your names for our keys, as in `{input: question}`.")
    sheet: str | None = Field(None, description="The worksheet to read, where a workbook has several.")


def _by_path(value: Any) -> Any:
    return {"file": value} if isinstance(value, str) else value


DataSource = Annotated[DataFile, BeforeValidator(_by_path, json_schema_input_type=DataFile | str)]
