"""Writes the manual's reference tables from the code. `make docs` runs it."""

import inspect
import json
import re
import typing
from collections import Counter
from pathlib import Path

import typer.main

import markscheme
from markscheme import graders, variants
from markscheme.cli import app
from markscheme.cli.common import RUN
from markscheme.core import limits, plan, results
from markscheme.graders.base import Grader, Judged
from markscheme.graders.checks.base import Check, ComparisonCheck
from markscheme.graders.kinds import checks
from markscheme.graders.rubric import Score
from markscheme.graders.specs import Spec
from markscheme.models.model import Model, RequestLimits
from markscheme.spec.config import EvalFile
from markscheme.variants.answer_records import AnswerRecord
from markscheme.variants.base import OwnCode, Variant
from markscheme.variants.conversation import Conversation, SimulatedUser
from markscheme.variants.http import Http
from markscheme.variants.tools import ToolSettings

DOCS = Path(__file__).parents[2] / "docs"
SHARED_OPTIONS = ("--eval", "--db", "--json", "--concurrency", "--budget", "--dry-run", "--fresh", "--ray")
KEY_HEADINGS = ["Key", "Default", "Meaning"]
GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def in_words(key, *cells):
    """A row of a table as one line. Its last cell is the meaning, and any other is the default."""
    default = "".join(f" ({cell})" for cell in cells[:-1] if cell)
    return f"{key}{default}: {cells[-1]}"


def table(headings, rows):
    if len(rows) == 1:  # the headings would be longer than the content
        return in_words(*rows[0])
    lines = [headings, ["---"] * len(headings), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def first_line(thing):
    return " ".join((thing.__doc__ or "").split("\n\n")[0].split())


def default_of(field):
    if field.is_required():
        return "required"
    value = field.default
    if not isinstance(value, bool | int | float | str) or value == "":
        return ""
    return f"`{json.dumps(value).strip(chr(34))}`"


def meaning_of(field):
    """The description, with the values that it takes and does not name."""
    choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
    others = [f"`{value}`" for value in choices if value != field.default and f"`{value}`" not in field.description]
    return f"{field.description} Or {', '.join(others)}." if others else field.description


def key_rows(model, without=()):
    fields = {field.alias or name: field for name, field in model.model_fields.items() if name not in without}
    return [(f"`{key}`", default_of(field), meaning_of(field)) for key, field in fields.items() if field.description]


def keys_of(model, without=()):
    return table(KEY_HEADINGS, key_rows(model, without))


def keys():
    parts = ["## Top level", keys_of(EvalFile), "### samples", keys_of(plan.Samples), "### gate", keys_of(plan.Gate)]
    parts += ["Each entry of `gate.metrics` takes:", keys_of(plan.MetricGate)]
    parts += ["Each entry of `gate.tags` takes:", keys_of(plan.TagGate)]
    parts += ["## Models", "A `judge` and a `model` variant take:", keys_of(Model, RequestLimits.model_fields)]
    parts += ["They, and `http`, also take:", keys_of(RequestLimits), "## Variants"]
    parts += ["Any variant may have a [`matrix`](choosing.md#matrix-and-rank-which-to-ship), and:", keys_of(Variant)]
    parts += [
        "`python` and `command` also take these, and `http` takes `price`:",
        keys_of(OwnCode, Variant.model_fields),
    ]
    for kind, variant in variants.VARIANTS.working().items():
        shared = {*Model.model_fields, *Variant.model_fields} if kind == "model" else OwnCode.model_fields
        own = keys_of(Http, RequestLimits.model_fields) if kind == "http" else keys_of(variant, shared)
        parts += [f"### {kind}", first_line(variant), own]
    parts += ["### tools", "Each tool of a `model` variant takes:", keys_of(ToolSettings)]
    parts += ["### Answer records", keys_of(AnswerRecord), "## conversation", keys_of(Conversation)]
    parts += ["`user` takes a model's keys, and:", keys_of(SimulatedUser, Model.model_fields)]
    return parts + grader_keys()


def grader_keys():
    """The keys that several graders share are explained once, and only named where they are taken."""
    comparison = key_rows(ComparisonCheck, Check.model_fields)
    by_name = {name: key_rows(check, Check.model_fields) for name, check in checks().items()}
    others = {
        name: grader
        for name, grader in graders.GRADERS.working().items()
        if not issubclass(grader, Check) and name not in ("must_not", "states")
    }
    own_rows = [*by_name.values(), *(key_rows(grader, Judged.model_fields) for grader in others.values())]
    uses = Counter(row for rows in own_rows for row in rows)
    shared = {}
    for row, count in uses.most_common():
        if count > 1:
            shared.setdefault(row[0], row)

    def described(rows):
        named = ", ".join(row[0] for row in rows if row in shared.values())
        return named, [row for row in rows if row not in shared.values()]

    parts = ["## Graders", "Every grader takes `when`, and one that a model answers takes `judge`:", keys_of(Judged)]
    parts += ["Every check takes `negate` and `red_line`. The other keys here are named where they are taken."]
    parts += [table(KEY_HEADINGS, [*key_rows(Check, Grader.model_fields), *shared.values()])]
    assert set(comparison) <= set(shared.values())
    comparing = []
    plain = []
    for name, check in checks().items():
        compares = issubclass(check, ComparisonCheck)
        named, own = described([row for row in by_name[name] if not (compares and row in comparison)])
        cell = " <br>".join(filter(None, [named, *(in_words(*row) for row in own)]))
        (comparing if compares else plain).append([f"`{name}`", first_line(check), cell])
    headings = ["Check", "Meaning", "Keys (default)"]
    parts += [
        "## Checks",
        "These compare two values, and take `of`, `value` and `value_from`:",
        table(headings, comparing),
    ]
    parts += ["The others are:", table(headings, plain)]
    titles = {"must": "Criteria", "rubric": "Rubrics"}
    for name, grader in others.items():
        title = titles.get(name, f"`{name.replace('.', ': ')}`")
        named, own = described(key_rows(grader, Judged.model_fields))
        parts += [f"## {title}", first_line(grader) + f" It takes {named}." * bool(named), table(KEY_HEADINGS, own)]
        if title == "Rubrics":
            parts += ["Each of `scores` takes:", keys_of(Score), "A `spec` takes:", keys_of(Spec)]
    return parts


def leaf_commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from leaf_commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


def commands():
    parts = []
    for name, command in leaf_commands(typer.main.get_command(app)):
        shared = []
        by_meaning = {}
        for param in sorted(command.params, key=lambda param: param.param_type_name != "argument"):
            if param.param_type_name == "argument":
                meaning = param.help.removesuffix(RUN).strip()
                if meaning:
                    by_meaning.setdefault(meaning, []).append(f"`{param.metavar}`")
                else:
                    shared.append(f"`{param.metavar}`")
            elif param.opts[0] in SHARED_OPTIONS[3:]:
                shared.append(f"`{param.opts[0]}`")
            elif param.opts[0] not in SHARED_OPTIONS:
                value = "" if param.is_flag else f" {param.metavar}"
                default = f" Default: `{param.default}`." if param.default and not param.is_flag else ""
                by_meaning.setdefault(param.help + default, []).append(f"`{param.opts[0]}{value}`")
        rows = [[", ".join(names), meaning] for meaning, names in by_meaning.items()]
        parts += [
            f"## {name}",
            command.help + f" It takes {', '.join(shared)}." * bool(shared),
            table(["Argument", "Meaning"], rows),
        ]
    return parts


def functions():
    """A function that has a command's name is explained by that command."""
    command_names = {re.sub("[ -]", "_", name) for name, _ in leaf_commands(typer.main.get_command(app))}
    like_commands = []
    rows = []
    for name in markscheme.__all__:
        function = getattr(markscheme, name)
        if not inspect.isfunction(function) or name.endswith("_async"):
            continue
        signature = inspect.signature(function)
        bare = [param.replace(annotation=param.empty) for param in signature.parameters.values()]
        shown = signature.replace(parameters=bare, return_annotation=signature.empty)
        if name in command_names:
            like_commands.append(f"{name}{shown}")
        else:
            rows.append([f"`{name}{shown}`", first_line(function)])
    return [
        "These do what [the command of that name](commands.md) does:",
        "\n".join(["```text", *like_commands, "```"]),
        table(["Other function", "Does"], rows),
    ]


def result_fields():
    rows = []
    for name in ("Result", "RunResult", "Metric", "Comparison", "Change", "TagChange", "Resampled", "Estimate"):
        model = getattr(results, name)
        fields = {**model.model_fields, **model.model_computed_fields}
        notes = [f"`{key}`: {field.description}" for key, field in fields.items() if field.description]
        plain = ", ".join(f"`{key}`" for key, field in fields.items() if not field.description)
        rows.append([f"`{name}`", "<br>".join([plain, *notes])])
    return [table(["Type", "Fields"], rows)]


def limit_values():
    lines = re.findall(r"^([A-Z_]+) = .*?  # (.*)$", inspect.getsource(limits), re.MULTILINE)
    assert len(lines) == sum(name.isupper() for name in vars(limits)), "each limit needs a comment that says what it is"
    return [
        table(
            ["What", "Limit"], [[what[0].upper() + what[1:], f"{getattr(limits, name):,.0f}"] for name, what in lines]
        )
    ]


PARTS = {"keys": keys, "commands": commands, "functions": functions, "results": result_fields, "limits": limit_values}


def refreshed(text):
    return GENERATED.sub(lambda found: found[1] + "\n\n".join(filter(None, PARTS[found[2]]())) + "\n" + found[3], text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        if (new := refreshed(old := page.read_text("utf-8"))) != old:
            page.write_text(new, "utf-8")
