"""The local judge's agreement with people, on REALSumm's facts and WiCE's citations.

python -m benchmarks.local_judge FOLDER [realsumm] [wice], where the folder holds realsumm.jsonl and wice.jsonl.
Set JUDGE=local:NAME to measure another model than the default.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import markscheme

SYSTEMS = ("semsim_out", "bottom_up_out")


def measure(folder, cases, answers, labels, graders):
    files = {"cases": cases, "labels": labels, **answers}
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    variants = {name: {"answers": f"{name}.jsonl"} for name in answers}
    settings = {"cases": "cases.jsonl", "variants": variants, "judge": os.getenv("JUDGE", "local"), "graders": graders}
    (folder / "markscheme.yaml").write_text(json.dumps(settings))
    result = markscheme.run(folder)
    (agreement,) = markscheme.calibrate(labels=folder / "labels.jsonl", project=folder)
    return result, agreement


def on_realsumm(folder, rows, documents=25):
    docs = sorted({row["doc"] for row in rows})[:documents]
    rows = [row for row in rows if row["doc"] in docs and row["system"] in SYSTEMS]
    facts = {row["doc"]: {fact["id"]: {"states": fact["text"]} for fact in row["criteria"]} for row in rows}
    cases = [{"id": doc, "input": "", "graders": facts[doc]} for doc in docs]
    answers = {name: [{"id": r["doc"], "answer": r["answer"]} for r in rows if r["system"] == name] for name in SYSTEMS}
    labels = [
        {"case": row["doc"], "variant": row["system"], "grader": fact["id"], "label": fact["label"]}
        for row in rows
        for fact in row["criteria"]
    ]
    return measure(folder, cases, answers, labels, {})


def on_wice(folder, rows):
    """Each claim cites its first passage."""
    answers = [
        {
            "id": r["id"],
            "answer": r["claim"].rstrip(". ") + " [p].",
            "evidence": [{"id": "p", "text": r["passages"][0]}],
        }
        for r in rows
    ]
    labels = [{"case": row["id"], "grader": "support", "label": row["label"] == "supported"} for row in rows]
    cases = [{"id": row["id"], "input": ""} for row in rows]
    return measure(folder, cases, {"claims": answers}, labels, {"support": {"citations": "support"}})


if __name__ == "__main__":
    checks = {"realsumm": on_realsumm, "wice": on_wice}
    for name in sys.argv[2:] or checks:
        with (
            (Path(sys.argv[1]) / f"{name}.jsonl").open(encoding="utf-8") as file,
            tempfile.TemporaryDirectory() as work,
        ):
            result, agreement = checks[name](Path(work), [json.loads(line) for line in file])
        kappa = agreement.statistics["kappa"]
        print(f"{name}: kappa {kappa.value:.2f} ({kappa.ci[0]:.2f} to {kappa.ci[1]:.2f}) on {agreement.labels} labels")
        for comparison in result.comparisons:
            change = comparison.metrics["criteria_met"]
            print(f"  criteria_met {change.baseline:.3f} → {change.candidate:.3f}: {comparison.verdict}", flush=True)
