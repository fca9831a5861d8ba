"""The eval file."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import Field

from markscheme.core.errors import MarkschemeError, suggest
from markscheme.core.plan import BUILT_IN, CASE_SCORE, Gate, MetricSpec, Samples
from markscheme.core.settings import DataFile, Invalid, Prose, Settings
from markscheme.graders import NamedGrader, Scope, make_grader
from markscheme.models.model import Judge, Model, Price
from markscheme.spec.includes import with_files
from markscheme.spec.matrix import SEPARATOR, expand
from markscheme.spec.row import Row, as_name
from markscheme.spec.rows import case_rows
from markscheme.spec.yaml_file import Document
from markscheme.variants import Variant, read_variant
from markscheme.variants.base import ReuseHours
from markscheme.variants.conversation import Conversation

FILE_NAMES = ("markscheme.yaml", "markscheme.yml")


class Preparation(Settings):
    """What a copy of the project needs beyond the files that git tracks."""

    setup: Prose | list[str] | None = Field(
        None, description="A command that builds what git ignores, such as an index. It runs in each side's copy."
    )
    shared: list[Prose] = Field([], description="Paths that git ignores and that both sides may see.")


class EvalFile(Preparation):
    name: Prose | None = Field(
        None, description="Keeps this eval's runs apart from others'. The default is the file's name."
    )
    task: str | None = Field(None, description="What the product is meant to do. Only rubric judges see it.")
    cases: Any = Field(description="A file of cases, `{file, encoding, columns, sheet}`, or a list written here.")
    variants: dict[str, Any] = Field({}, description="The systems under test, by name. The first is the baseline.")
    judge: Judge | None = Field(None, description="The model behind every judged grader that names none.")
    graders: dict[str, Any] = Field({}, description="Graders for every case, by name.")
    conversation: Conversation | None = Field(None, description="Makes each attempt a conversation of several turns.")
    labels: Prose | None = Field(None, description="A `.jsonl` file in which people's labels are kept, to commit.")
    samples: Samples = Field(Samples(), description="`{n, k}`: each case is answered n times and needs k passes.")
    gate: Gate = Field(Gate(), description="What counts as a regression.")
    prices: dict[str, Price] = Field(
        {}, description="`{MODEL: {input, output}}` in US dollars per million tokens, for any call to that model."
    )
    reuse_hours: ReuseHours = Field(
        None, description="How long a variant's reply is reused. The default is 336 where the baseline is run, else 12."
    )


@dataclass(frozen=True)
class Config:
    path: Path
    document: Document
    name: str
    task: str | None
    cases: DataFile | list[Any]
    variants: dict[str, Variant]
    judge: Model | None
    graders: dict[str, NamedGrader]
    samples: Samples
    gate: Gate
    conversation: Conversation | None = None
    preparation: Preparation = field(default_factory=Preparation)
    prices: dict[str, Price] = field(default_factory=dict)
    reuse_hours: float | None = None
    # Against a git revision: its cases that a change deleted or edited, and the tags that its gate had rules for.
    kept_rows: tuple[Row, ...] = ()
    kept_tags: frozenset[str] = frozenset()
    # By kept case and name: its own graders whose code has changed since, which run the revision's.
    kept_graders: dict[str, dict[str, NamedGrader]] = field(default_factory=dict)
    kept_roots: dict[str, Path] = field(default_factory=dict)  # by deleted case: the eval's folder at the revision

    @property
    def root(self) -> Path:
        return self.path.parent

    @property
    def measures(self) -> dict[str, MetricSpec]:
        return {name: measure for grader in self.graders.values() for name, measure in grader.measures.items()}

    def root_of(self, case: str) -> Path:
        """Where a case's images and workspace are."""
        return self.kept_roots.get(case, self.root)

    def scope(self, grader: str) -> Scope:
        return Scope(grader, self.root, self.task, self.judge)

    def case_rows(self) -> Iterator[Row]:
        return chain(case_rows(self.document, self.cases, self.root), self.kept_rows)

    def variant_names(self, name: str) -> list[str]:
        """The name of a variant with a `matrix` stands for all of its combinations."""
        combinations = [other for other in self.variants if other.startswith(name + SEPARATOR)]
        return combinations if combinations and name not in self.variants else [name]

    def models(self) -> list[Model]:
        """Every model that the eval file itself names."""
        named = [self.judge, *(grader.judge for grader in self.graders.values())]
        named += self.conversation.models() if self.conversation else []
        return [*filter(None, named), *(model for variant in self.variants.values() for model in variant.models())]


def eval_name(path: Path, document: Document) -> str:
    """Read apart from the rest, so that stored runs can be seen while the eval file is being fixed."""
    name = document.value.get("name") if isinstance(document.value, dict) else None
    return str(name or path.stem)


def load_config(path: Path, document: Document) -> Config:
    if not isinstance(document.value, dict):
        raise MarkschemeError(f"{document.name}:1: an eval file is a mapping with `cases`, `variants` and `graders`.")
    document.use_callables(path.parent)
    try:
        config = _config(path, document)
        _check_metrics(config)
    except Invalid as invalid:
        raise document.error(invalid) from None
    return config


def _config(path: Path, document: Document) -> Config:
    root = path.parent
    # A key with nothing after it, such as `graders:` above commented-out lines, is as good as absent.
    given = {
        key: value for key, value in document.value.items() if value is not None or key not in EvalFile.model_fields
    }
    as_written = ("variants",) if isinstance(given.get("cases"), list) else ("variants", "cases")
    file = EvalFile.read({k: v if k in as_written else with_files(v, root, (k,)) for k, v in given.items()})
    cases = file.cases
    if not isinstance(cases, list):
        cases = DataFile.read({"file": cases} if isinstance(cases, str) else cases, "cases")

    variants = {}
    graders = {}
    for name, data in file.variants.items():
        try:
            for full_name, settings in expand(as_name(name, name), data):
                variants[full_name] = read_variant(_with_own_files(settings, root))
        except Invalid as invalid:
            raise invalid.under("variants", name) from None
    for name, data in file.graders.items():
        try:
            graders[as_name(name, name)] = make_grader(data, Scope(name, root, file.task, file.judge))
        except Invalid as invalid:
            raise invalid.under("graders", name) from None
    return Config(
        path=path,
        document=document,
        name=eval_name(path, document),
        task=file.task,
        cases=cases,
        variants=variants,
        judge=file.judge,
        graders=graders,
        samples=file.samples,
        gate=file.gate,
        conversation=file.conversation,
        preparation=Preparation(setup=file.setup, shared=file.shared),
        prices=file.prices,
        reuse_hours=file.reuse_hours,
    )


def _with_own_files(variant: Any, root: Path) -> Any:
    """The files of a variant with `ref` or `root` are read only when it is run. Until then a template stands in."""
    if isinstance(variant, dict) and any(variant.get(key) is not None for key in ("ref", "root")):
        return with_files(variant, root, read=lambda *_: "{{ input }}")
    return with_files(variant, root)


def _check_metrics(config: Config) -> None:
    metrics = dict(BUILT_IN)
    for name, grader in config.graders.items():
        if taken := metrics.keys() & {*grader.measures, *grader.aggregates}:
            raise Invalid(("graders", name), f"there is already a metric called `{taken.pop()}`. Rename this grader.")
        metrics |= grader.measures | grader.aggregates
    metrics.setdefault(CASE_SCORE, MetricSpec())
    for name, rule in config.gate.metrics.items():
        if name not in metrics:
            raise Invalid(("gate", "metrics", name), f"there is no such metric. {suggest(name, metrics)}")
        low = metrics[name].low
        high = metrics[name].high
        for key, bound in (("min", rule.min), ("max", rule.max)):
            if bound is not None and high is not None and not low <= bound <= high:
                raise Invalid(
                    ("gate", "metrics", name, key), f"{bound:g} is outside the metric's range, {low:g} to {high:g}."
                )
