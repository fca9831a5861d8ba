"""Reads the images and PDFs that a case's input names by path."""

import base64
import re
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.media import Part, map_media
from markscheme.core.settings import Invalid
from markscheme.spec.files import reading

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_URL = re.compile(r"(?!file:)[a-z][a-z\d+.-]+:", re.IGNORECASE)


def with_media_files(value: Any, root: Path) -> Any:
    """Each path becomes a `data:` URL, so that an edit to the file is an edit to the case."""
    return map_media(value, lambda part: _loaded(part, root))


def _loaded(part: Part, root: Path) -> Part:
    kind = part["type"]
    key = "url" if kind == "image_url" else "file_data"
    settings = part[kind] if isinstance(part[kind], dict) else {key: part[kind]}
    name = settings.get(key)
    if not isinstance(name, str) or _URL.match(name) or "." not in name:  # base64 has no dot
        return part
    path = root / name.removeprefix("file://")
    suffix = path.suffix.lower()
    if suffix != ".pdf" and suffix not in _IMAGES:
        raise Invalid(("input",), f"{name} cannot be sent to a model. Use one of: {', '.join(_IMAGES)}, .pdf.")
    try:
        with reading(path), path.open("rb") as file:
            data = file.read(limits.MEDIA_BYTES + 1)
    except MarkschemeError as error:
        raise Invalid(("input",), str(error)) from None
    if len(data) > limits.MEDIA_BYTES:
        raise Invalid(("input",), f"{name} is over the limit of {limits.MEDIA_BYTES:,} bytes.")
    encoded, rest = base64.b64encode(data).decode(), {name: item for name, item in settings.items() if name != key}
    if suffix == ".pdf":
        pdf = {"filename": path.name, **rest, "file_data": f"data:application/pdf;base64,{encoded}"}
        return {"type": "file", "file": pdf}
    return {"type": "image_url", "image_url": {**rest, "url": f"data:image/{_IMAGES[suffix]};base64,{encoded}"}}
