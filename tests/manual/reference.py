"""Writes the manual's reference tables from the code. `make docs` runs it."""

import inspect
import json
import re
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
from markscheme.variants.conversation import Conversation
from markscheme.variants.http import Http
from markscheme.variants.simulated_user import SimulatedUser
from markscheme.variants.tools import ToolSettings

DOCS = Path(__file__).parents[2] / "docs"
SHARED_OPTIONS = ("--eval", "--db", "--json", "--concurrency", "--budget", "--dry-run", "--fresh", "--ray")
GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def first_line(thing):
    return " ".join((thing.__doc__ or "").split("\n\n")[0].split())


def default_of(field):
    if field.is_required():
        return "required"
    value = field.default
    return f"`{json.dumps(value).strip(chr(34))}`" if isinstance(value, bool | int | float | str) else ""


def keys_of(model, without=()):
    fields = {field.alias or name: field for name, field in model.model_fields.items() if name not in without}
    rows = [[f"`{key}`", default_of(field), field.description] for key, field in fields.items() if field.description]
    if len(rows) == 1:  # a table's headings would be longer than its content
        key, default, meaning = rows[0]
        return f"{key} ({default}): {meaning}" if default else f"{key}: {meaning}"
    return table(["Key", "Default", "Meaning"], rows)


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
    parts += ["## Graders", "Every grader takes `when`, and one that a model answers takes `judge`:", keys_of(Judged)]
    parts += ["## Checks", "Every check takes:", keys_of(Check, Grader.model_fields)]
    parts += ["One that compares two values also takes:", keys_of(ComparisonCheck, Check.model_fields)]
    for name, check in checks().items():
        shared = ComparisonCheck.model_fields if issubclass(check, ComparisonCheck) else Check.model_fields
        compares = " It compares two values." if issubclass(check, ComparisonCheck) else ""
        parts += [f"### {name}", first_line(check) + compares, keys_of(check, shared)]
    titles = {"must": "Criteria", "rubric": "Rubrics"}
    for name, grader in graders.GRADERS.working().items():
        if issubclass(grader, Check) or name in ("must_not", "states"):
            continue
        title = titles.get(name, f"`{name.replace('.', ': ')}`")
        parts += [f"## {title}", first_line(grader), keys_of(grader, Judged.model_fields)]
        if title == "Rubrics":
            parts += ["Each of `scores` takes:", keys_of(Score), "A `spec` takes:", keys_of(Spec)]
    return parts


def leaf_commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from leaf_commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


def commands():
    parts = []
    for name, command in leaf_commands(typer.main.get_command(app)):
        arguments = [param for param in command.params if param.param_type_name == "argument"]
        rows = [[f"`{param.metavar}`", param.help.removesuffix(RUN) or "A run."] for param in arguments]
        shared = [f"`{param.opts[0]}`" for param in command.params if param.opts[0] in SHARED_OPTIONS[3:]]
        for option in command.params:
            if option not in arguments and option.opts[0] not in SHARED_OPTIONS:
                value = "" if option.is_flag else f" {option.metavar}"
                default = f" Default: `{option.default}`." if option.default and not option.is_flag else ""
                rows.append([f"`{option.opts[0]}{value}`", option.help + default])
        parts += [
            f"## {name}",
            command.help + f" It takes {', '.join(shared)}." * bool(shared),
            table(["Argument", "Meaning"], rows),
        ]
    return parts


def functions():
    rows = []
    for name in markscheme.__all__:
        if inspect.isfunction(function := getattr(markscheme, name)) and not name.endswith("_async"):
            signature = inspect.signature(function)
            bare = [param.replace(annotation=param.empty) for param in signature.parameters.values()]
            shown = signature.replace(parameters=bare, return_annotation=signature.empty)
            rows.append([f"`{name}{shown}`", first_line(function)])
    return [table(["Function", "Does"], rows)]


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
