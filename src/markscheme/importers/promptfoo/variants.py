"""One variant for each prompt on each provider."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from markscheme.core.settings import Invalid
from markscheme.core.templates import names_in
from markscheme.importers.promptfoo.code import MODULE, CodeFiles
from markscheme.importers.promptfoo.nunjucks import reading
from markscheme.importers.promptfoo.prompts import SuitePrompt
from markscheme.importers.promptfoo.providers import http_settings, id_and_settings, model_settings
from markscheme.importers.promptfoo.suite_files import CannotConvert, Node, Source, file_and_function, is_code, mapping
from markscheme.variants import read_variant

_VENDOR = re.compile(r"^.*/|^\w+:(?:(?:chat|messages|responses):)?")
_CODE_SUFFIX = re.compile(r"\.(py|[cm]?[jt]s)$")


@dataclass
class Variants:
    source: Source
    code: CodeFiles
    expression: Callable[[str], str]  # for a var, in a template
    code_reads_answers: bool  # so it matters whether an answer is an object or that object's text
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    transforms: list[str] = field(default_factory=list)  # JavaScript for every answer, before any assertion
    names_read: set[str] = field(default_factory=set)

    def add(self, providers: Node, prompts: list[SuitePrompt]) -> None:
        nodes = list(self.source.each(providers))
        for node in nodes:
            id, written = id_and_settings(node)
            only = mapping(written).get("prompts")
            chosen = [item for item in prompts if not only or any(_is_named(item, str(name)) for name in only)]
            if prompts and not chosen:
                self.source.remark(
                    node, "This provider was left out, since its `prompts` name none that was converted."
                )
            label = mapping(written).get("label") or ("service" if "://" in id and not id.startswith("file") else id)
            label = slug(_CODE_SUFFIX.sub("", _VENDOR.sub("", file_and_function(str(label))[0]))) or "variant"
            for prompt in chosen:
                parts = [label] * (len(nodes) > 1 or len(prompts) == 1) + [slug(prompt.label)] * (len(prompts) > 1)
                try:
                    self.settings[unique("-".join(parts), self.settings)] = self._variant(
                        id, written, prompt, len(nodes)
                    )
                except (CannotConvert, Invalid) as error:
                    self.source.remark(node, f"This provider was left out. {error}")
            self.source.remark_on_others(written, {"id", "label", "config", "prompts", "transform"}, "provider's key")

    def _variant(self, id: str, written: Node, prompt: SuitePrompt, providers: int) -> dict[str, Any]:
        config = written.child("config").holding(mapping(written.child("config")) | prompt.config)
        messages = [(role, reading(text, self.expression)) for role, text in prompt.messages]
        transforms = [mapping(written).get("transform")]
        settings: dict[str, Any]
        if is_code(id) and not id.startswith("http"):
            code = self.source.code_file(written, id.removeprefix("python:"))
            settings = self.code.provider(code, prompt, config)
            if not code.is_python and "python" in settings:
                self.source.remark(written, "Python makes this provider's prompt, so its model calls are not counted.")
        elif id.startswith(("http", "webhook")):
            if prompt.code:
                raise CannotConvert("Code makes its prompt. Call the service from a `python` variant.")
            http, parser = http_settings(self.source, id, config, lambda text: self._with_prompt(text, messages))
            # A path such as `json.reply` is an expression of ours, which gives text even where the value is an object.
            is_plain = "answer" in http
            if not is_plain or (self.code_reads_answers and providers == 1):
                http["answer"] = "text"
                transforms.insert(0, parser)
            elif self.code_reads_answers and parser:
                self.source.remark(config, "If this provider's answer is an object, code now gets its JSON text.")
            settings = {"http": http}
        else:
            settings = {"model": self.code.echo()} if id == "echo" else model_settings(self.source, id, config)
            if prompt.code:
                settings["prompt_function"] = f"{MODULE}:{self.code.prompt(prompt, id)}"
            else:
                settings |= _prompt_settings(messages)
        read_variant(settings)
        if self.settings and list(filter(None, transforms)) != self.transforms:
            raise CannotConvert("Its answers are transformed differently from the first provider's. Import it alone.")
        self.transforms = list(filter(None, transforms))
        self.names_read.update(name for _, text in prompt.messages for name in names_in(text))
        return settings

    def _with_prompt(self, template: str, messages: list[tuple[str, str]]) -> str:
        names = names_in(template)
        if "prompt" in names and len(messages) > 1:
            raise CannotConvert("It is sent a chat prompt. Add an `http` variant with the messages in its `body`.")
        self.names_read.update(names - {"prompt"})
        converted = reading(template, lambda name: "__prompt__" if name == "prompt" else self.expression(name))
        filled = re.sub(r"\{\{\s*__prompt__\s*\}\}", lambda _: messages[0][1], converted)
        return (
            "{% set __prompt__ %}" + messages[0][1] + "{% endset %}" + converted if "__prompt__" in filled else filled
        )


def _prompt_settings(messages: list[tuple[str, str]]) -> dict[str, Any]:
    *earlier, (_, prompt) = messages
    system = {"system": earlier.pop(0)[1]} if earlier and earlier[0][0] == "system" else {}
    history = {"history": [{"role": role, "content": text} for role, text in earlier]} if earlier else {}
    return {**system, **history, "prompt": prompt}


def _is_named(prompt: SuitePrompt, name: str) -> bool:
    return prompt.label == name or prompt.label.startswith(name.removesuffix("*") if name.endswith("*") else f"{name}:")


def slug(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text.lower())[:48].strip("-.")


def unique(name: str, taken: Any) -> str:
    found = name
    number = 1
    while found in taken:
        found = f"{name}-{(number := number + 1)}"
    return found
