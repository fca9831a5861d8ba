"""The base types for a package that adds a grader, a variant or a provider. docs/plugins.md shows one of each."""

from markscheme.core.errors import Pending, Stop
from markscheme.core.messages import Message
from markscheme.core.plan import MetricSpec
from markscheme.core.settings import Invalid
from markscheme.core.values import Attempt, Case, Judgment
from markscheme.graders.base import Grader, Scope, Subject
from markscheme.graders.checks.base import Check, CheckResult, ComparisonCheck, MissingValue, ValueCheck
from markscheme.models import ChatCompletions, HttpProvider, Provider, Reply, Request, Transient
from markscheme.models.services import Services
from markscheme.variants.base import Session, Variant

__all__ = [
    "Attempt", "Case", "ChatCompletions", "Check", "CheckResult", "ComparisonCheck", "Grader", "HttpProvider",
    "Invalid", "Judgment", "Message", "MetricSpec", "MissingValue", "Pending", "Provider", "Reply", "Request", "Scope",
    "Services", "Session", "Stop", "Subject", "Transient", "ValueCheck", "Variant",
]  # fmt: skip
