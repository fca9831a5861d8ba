import pytest

from markscheme.store.migrations.old_plans import converted_plan

SERVICE = {"url": "http://127.0.0.1:1/ask?key=1", "body": {"q": "{{ input }}"}}


@pytest.mark.parametrize(
    ("variant", "answered_by", "can_resample"),
    [
        ({"model": "openai:small", "prompt": "{{ topic }}"}, "openai:small", True),
        ({"python": "app:answer"}, "app:answer", True),
        ({"http": SERVICE}, "http://127.0.0.1:1/ask", True),
        ({"answers": {"file": "old.jsonl"}}, "old.jsonl", False),
    ],
)
def test_the_first_releases_variants_are_described_from_their_settings(variant, answered_by, can_resample):
    plan = converted_plan({"variant": variant})
    assert (plan["system"]["answered_by"], plan["system"]["can_resample"]) == (answered_by, can_resample)
    assert converted_plan(plan) == plan


@pytest.mark.parametrize(("model", "reads"), [("openai:small", ["input", "topic"]), ("uninstalled:small", None)])
def test_a_variant_that_can_no_longer_be_read_may_have_read_any_field(model, reads):
    plan = converted_plan({"variant": {"model": model, "prompt": "{{ topic }}"}})
    assert plan["system"]["reads"] == reads


def test_two_runs_whose_code_read_different_files_are_still_told_apart():
    def system(version):
        old = {"answered_by": "app:answer", "reads": None, "can_resample": True, "code": "c", "files": {"p": version}}
        return converted_plan({"variant": {}, "system": old})["system"]

    assert system("1") == system("1") != system("2")
    assert "files" not in system("1")
