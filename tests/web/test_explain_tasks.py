"""History, blame, audit and align across pages, in Chromium."""

import pytest
from explain.test_prompt_audit import PROMPT, model_variant, obeying
from labels.test_align import BETTER, saved, team  # noqa: F401 - `team` is a fixture
from repositories import Repository
from sdk_agent import SETTINGS, write_agent

import markscheme

pytestmark = pytest.mark.browser


def test_history_leads_to_the_commit_and_the_line_that_broke_a_case(folder, server, serve, page, expect):
    repository = Repository(folder.path)
    server.reply = obeying
    folder.eval(3, **SETTINGS)
    commits = []
    for prompt in (PROMPT, PROMPT.replace("用中文回答。", "")):
        write_agent(folder, server, prompt)
        commits.append(repository.commit()[:7])
        markscheme.run()
    page.goto(serve().url)
    page.get_by_role("navigation").get_by_role("link", name="History").click()
    expect(page.locator("#points tbody tr")).to_contain_text([f"{commit} A change" for commit in reversed(commits)])
    page.get_by_label("Case").fill("c1")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#points .badge")).to_have_text(["fail", "pass"])
    page.get_by_role("link", name="Find the cause").click()
    asked = len(server.received)
    page.get_by_role("button", name="Estimate").click()
    expect(page.locator("#job")).to_contain_text("Estimate.")
    assert len(server.received) == asked
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".cause")).to_contain_text("用中文回答。")
    page.get_by_role("link", name="c1").click()
    page.go_back()
    expect(page.locator(".cause")).to_contain_text(commits[1])


def test_an_audit_marks_each_line_of_the_prompt_and_outlives_the_server(folder, server, serve, page, expect):
    model_variant(folder, server)
    with (folder.path / "cases.jsonl").open("a") as file:
        file.write('{"id": "又一个", "input": "q2", "expected": "q2"}\n')
    app = serve()
    page.goto(app.url + "/audit")
    page.get_by_role("button", name="Audit the suite").click()
    expect(page.locator(".findings").first).to_contain_text("c2, 又一个")
    page.get_by_role("link", name="Prompt", exact=True).click()
    page.get_by_label("Budget").fill("5")
    page.get_by_role("button", name="Estimate").click()
    page.get_by_role("button", name="Start").click()
    needed = ["Give the price.", "用中文回答。"]
    expect(page.locator("tr.needed")).to_contain_text(needed)
    expect(page.get_by_label("Budget")).to_have_value("5")
    app.stop()
    serve(port=app.port)
    page.reload()
    expect(page.locator("tr.needed summary")).to_have_text(["2 cases", "1 case"])
    expect(page.locator("tr.unused")).to_contain_text(["Be kind.", "不要用表情。"])
    page.locator("tr.needed summary").first.click()
    page.get_by_role("link", name="Draft cases for it").first.click()
    expect(page.locator("h1")).to_have_text("Review")


def test_a_rule_is_aligned_for_the_estimated_calls_and_saved(folder, server, team, serve, page, expect):  # noqa: F811
    team()
    page.goto(serve().url + "/calibration")
    page.get_by_role("link", name="Improve the rule").click()
    page.get_by_role("button", name="Estimate").click()
    expect(page.locator("#job")).to_contain_text("Estimate.")
    estimate = page.locator("#job").inner_text()
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#proposal")).to_contain_text("Recommended")
    assert f" {len(server.received)} model calls" in estimate
    page.get_by_role("button", name="Save to").click()
    expect(page.locator("#proposal")).to_contain_text("Saved to")
    assert saved(folder) == {"must": BETTER}
