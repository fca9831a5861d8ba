"""The package that docs/plugins.md shows works, installed outside the checkout."""

import json
import os
import subprocess
import sys

import pytest
from folders import REPO
from markdown_it import MarkdownIt

pytestmark = pytest.mark.wheel
BROKEN = """
[project.entry-points."markscheme.graders"]
broken = "acme_missing:Broken"
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("acme"), tmp_path_factory.mktemp("site")
    for token in MarkdownIt().parse((REPO / "docs/plugins.md").read_text("utf-8")):
        if name := token.info.partition('title="')[2].rstrip('"'):
            text = token.content.replace('\n[project.entry-points."markscheme.graders"]\n', BROKEN)
            (source / name).write_text(text, "utf-8")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    (site / "markscheme.yaml").write_text((source / "markscheme.yaml").read_text("utf-8"), "utf-8")
    return site


def run(folder, site):
    process = folder.spawn("run", "--json", env=os.environ | {"PYTHONPATH": str(site)})
    out, err = process.communicate()
    return process.returncode, out, err


def test_a_check_a_variant_and_a_provider_work_beside_a_plug_in_that_cannot_load(folder, site):
    folder.write("markscheme.yaml", (site / "markscheme.yaml").read_text("utf-8"))
    status, out, _ = run(folder, site)
    runs = json.loads(out)["runs"]
    assert (status, {item["variant"]: item["cases"]["pass"] for item in runs}) == (0, {"canned": 1, "echo": 1})


def test_the_plug_in_that_cannot_load_is_named_where_it_is_used(folder, site):
    folder.eval(1, variants={"v": {"always": "Hello"}}, graders={"g": {"check": "broken"}})
    status, _, err = run(folder, site)
    assert (status, "the plug-in `broken` of the package markscheme-acme cannot be loaded" in err) == (2, True)
