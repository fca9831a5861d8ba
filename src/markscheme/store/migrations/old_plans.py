"""Converts a run's plan as an earlier release wrote it, in a store or in a baseline file."""

from typing import Any

from markscheme.core.jsontext import digest
from markscheme.core.settings import Invalid
from markscheme.variants import read_variant


def converted_plan(plan: dict[str, Any]) -> dict[str, Any]:
    """Today's plan is returned as it is."""
    system = dict(plan.get("system") or _system_of(plan["variant"]))
    files = system.pop("files", None)  # 0.2.0 kept the version of each file that the code read beside its digest
    if files:
        system["code"] = digest([system.get("code"), files])
    return plan | {"system": system}


def _system_of(variant: dict[str, Any]) -> dict[str, Any]:
    """0.1.0 recorded only the settings, and had four kinds of variant."""
    if "http" in variant:
        answered_by = variant["http"]["url"].partition("?")[0]
    else:
        answered_by = variant.get("model") or variant.get("python") or variant["answers"]["file"]
    try:
        reads = read_variant(variant).fields_read()
    except Invalid:  # its provider may no longer be installed
        reads = None
    return {"answered_by": answered_by, "reads": reads, "can_resample": "answers" not in variant}
