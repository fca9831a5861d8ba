"""The terminal, each report and the web app show the same facts of one result, in the same order."""

import json
import random
import re
import shutil
from xml.etree import ElementTree

import pytest
from folders import REPO
from markdown_it import MarkdownIt
from model_server import Turn
from web_kit import words

import markscheme
from markscheme.core.text import from_difference

LONG = "我们已经核对了您的订单记录。" * 200
NOTE = "Customer wrote in about the parcel. " * 20


def trace(*calls):
    messages = [{"role": "user", "content": "Help."}]
    for n, (name, arguments) in enumerate(calls):
        call = {"id": f"t{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"t{n}", "content": "ok"})
    return [*messages, {"role": "assistant", "content": "Done."}]


def answer(text, *calls, passages=None):
    evidence = {"evidence": [{"id": id, "text": f"The text of {id}."} for id in passages]} if passages else {}
    return {"answer": text, **({"trace": trace(*calls)} if calls else {}), **evidence}


def support_desk(folder):
    """Two samples of four cases. `new` and `worst` both regress. An answer passes if it has 好."""
    find = ("find", {"id": 7})
    old = {
        "agent": [answer("好", ("greet", {})), answer("好", find, ("refund", {"note": NOTE + "Pay 20."}))],
        "long": [answer(LONG + "好，明天退款。")] * 2,
        "rag": [answer("好: 2*3*4", passages=["policy", "prices"])] * 2,
        "fixed": [answer("好 once"), answer("wrong before")],
    }
    new = {
        "agent": [answer("好", find), answer("no", find, ("refund", {"note": NOTE + "Pay 80."}))],
        "long": [answer(LONG + "不能退款。")] * 2,
        "rag": [answer("It is 2*3*4", passages=["policy", "blog"])] * 2,
        "fixed": [answer("好 now"), answer("好 now")],
    }
    worst = {case: [answer("no idea")] * 2 for case in old}
    for name, cases in {"old": old, "team/new": new, "worst": worst}.items():
        rows = [{"id": id, "sample": n, **row} for id, samples in cases.items() for n, row in enumerate(samples, 1)]
        folder.jsonl(f"{name.removeprefix('team/')}.jsonl", rows)
    folder.eval(
        [{"id": id, "input": f"关于 {id} 的问题"} for id in old],
        variants={name: {"answers": f"{name.removeprefix('team/')}.jsonl"} for name in ("old", "team/new", "worst")},
        graders={"agrees": {"check": "contains", "value": "好"}},
        samples={"n": 2},
    )
    return markscheme.run()


def shopping_agent(folder, server):
    """An agent on OpenAI's SDK. Its second call has a prompt that the candidate shortens, which breaks `订单-1`."""
    folder.write(
        "agent.py",
        f"""\
import openai
client = openai.OpenAI(base_url={server.url!r}, api_key="unused")

def ask(system, text):
    messages = [{{"role": "system", "content": system}}, {{"role": "user", "content": text}}]
    return client.chat.completions.create(model="big", messages=messages).choices[0].message.content

def old(text):
    return ask("Be brief.\\n核对订单以后再退款。", ask("Route it.", text))

def new(text):
    return ask("Be brief.", ask("Route it.", text))
""",
    )

    def reply(request):
        is_careless = request.messages[0]["content"] == "Be brief."
        return Turn(text="no" if is_careless and request.user == "q1" else request.user)

    server.reply = reply
    cases = [{"id": f"订单-{n}", "input": f"q{n}", "expected": f"q{n}", "tags": [f"t{min(n, 2)}"]} for n in range(8)]
    variants = {name: {"python": f"agent:{name}"} for name in ("old", "new")}
    prices = {"big": {"input": 100, "output": 0}}  # a cent for each call
    folder.eval(cases, variants=variants, graders={"same": {"check": "equals"}}, prices=prices)
    return markscheme.run()


def visible(page):
    return words(re.sub(r"</?(del|ins|code|span)\b[^>]*>", "", page))


def renderings(folder, app, baseline, candidate):
    """The text that a reader sees in each, without the marks that only some formats have."""
    reports = {name: markscheme.report(baseline, candidate, format=name) for name in ("md", "summary", "html", "junit")}
    markdown = MarkdownIt("commonmark").enable("table")
    tests = ElementTree.fromstring(reports["junit"]).iter("testcase")
    texts = {
        "terminal": folder.cli("compare", baseline, candidate).out,
        "md": visible(markdown.render(reports["md"])),
        "summary": visible(markdown.render(reports["summary"])),
        "html": visible(reports["html"]),
        "junit": " ".join(f"{test.get('name')} {' '.join(test.itertext())}" for test in tests),
        "web": visible(app.get(f"/runs/{candidate}", baseline=baseline).text),
    }
    return {name: " ".join(re.sub(r"[`|]", "", text).split()) for name, text in texts.items()}


def assert_shown(texts, *facts):
    """Each fact is a pattern. They must come in this order."""
    for name, text in texts.items():
        at = 0
        for fact in facts:
            found = re.compile(fact).search(text, at)
            assert found, f"{name} lacks {fact!r} after {text[:at][-80:]!r}: {text[at:][:3000]}"
            at = found.end()


def test_every_rendering_shows_the_same_samples_differences_and_evidence(folder, serve):
    support_desk(folder)
    texts = renderings(folder, serve(), "old", "team/new")
    assert_shown(
        texts,
        "3 cases newly fail, and pass_rate fell by 50 points",
        "pass_rate 0.750 0.250 -0.500 past the tolerance 4/4 regressed",
        r"agent",
        r"sample 2 .*?sample 2",
        r'step 2: called refund\(…[^;]*Pay 80."\); the baseline called refund\(…[^;]*Pay 20."\)',
        "记录。好，明天退款。.*?记录。不能退款。",
        r"It is 2\*3\*4|policy, prices → policy, blog",
    )
    assert_shown(texts, r"It is 2\*3\*4")
    assert_shown(texts, "policy, prices → policy, blog")
    assert_shown({name: texts[name] for name in ("md", "html", "web")}, "The text of prices", "The text of blog")
    assert_shown({name: texts[name] for name in ("html", "web")}, "fixed", "wrong before", "好 now")


def test_every_rendering_opens_with_the_evidence_and_then_what_changed_in_the_requests(folder, server, serve):
    shopping_agent(folder, server)
    texts = renderings(folder, serve(), "old", "new")
    assert_shown(
        texts,
        r"1 case broke and stayed broken in (\d+) of \1 resamples: 订单-1",
        r"Cost is about the same, at \$20.00 a thousand attempts",
        "The requests differed in 8 of 8 cases",
        "The system prompt, in 8 cases",
        "- 核对订单以后再退款。",
        r"pass_rate 1.000 0.875 -0.125 1 case broke, p . 0.\d+ 8/8 regressed",
        "same 1.000 0.875 -0.125 the same case 8/8 (?!regressed)",
        "t1 1.000 0.000 -1.000 1 case broke",
        "in resamples too",
        r"2 model calls( \(1 reused\))?, 220 tokens, \$0.0200",
    )
    assert_shown(texts, r"\(1 reused\)")
    assert not [name for name, text in texts.items() if "too few cases" in text]


def test_a_case_that_broke_only_in_resamples_is_shown_by_a_resample(folder, serve):
    folder.write(
        "agent.py",
        """\
import os

def old(text):
    return text

def new(text):
    if text == "q0" and not os.path.exists("lucky.log"):
        return "wrong"
    if text == "q0":
        os.remove("lucky.log")
    return text
""",
    )
    variants = {name: {"python": f"agent:{name}"} for name in ("old", "new")}
    folder.eval(8, variants=variants, graders={"same": {"check": "contains"}})
    markscheme.run()
    folder.write("lucky.log", "")  # run again, it passes at the first attempt only
    assert markscheme.run().comparisons[0].newly_failing == []
    texts = renderings(folder, serve(), "old", "new")
    assert_shown(texts, "1 case broke", "(?i)worse", "in resamples too", "resample 1", "wrong")


def test_a_tag_that_regressed_comes_before_smaller_tags_that_fell_further(folder, serve):
    tags = ["vip"] * 8 + ["a", "b", "c", "d"] + ["other"] * 12
    cases = [{"id": f"c{n}", "input": "q", "expected": "y", "tags": [tag]} for n, tag in enumerate(tags)]
    lost = {"c6", "c7", "c8", "c9", "c10", "c11"}
    old = folder.recorded("old", {case["id"]: "n" if case["tags"] == ["other"] else "y" for case in cases})
    new = folder.recorded("new", {case["id"]: "n" if case["id"] in lost else "y" for case in cases})
    gate = {"tags": {"vip": {"tolerance": 0}}}
    folder.eval(cases[::-1], variants={"old": old, "new": new}, graders={"same": {"check": "equals"}}, gate=gate)
    markscheme.run()
    texts = renderings(folder, serve(), "old", "new")
    assert_shown(
        texts,
        "vip 1.000 0.750 -0.250 past the tolerance 8 regressed",
        "too few cases to tell",
        r"pass_rate 0.500 0.750",
    )
    assert_shown(texts, r"pass_rate 0.500 0.750", r"\bc7\b", r"\bc6\b", r"\bc11\b")


def test_a_tag_that_regressed_on_another_metric_has_that_metrics_figures(folder, serve):
    cases = [
        {"id": f"c{n}", "input": "q", "expected": ["a", "b"], "tags": ["vip" if n < 8 else "rest"]} for n in range(9)
    ]
    old = folder.recorded("old", {case["id"]: '["a", "b"]' for case in cases})
    new = folder.recorded("new", {case["id"]: '["a", "c"]' for case in cases})
    graders = {"short": {"check": "length", "max": 99}, "found": {"check": "set_f1", "of": "output"}}
    folder.eval(cases, variants={"old": old, "new": new}, graders=graders)
    markscheme.run()
    assert_shown(
        renderings(folder, serve(), "old", "new"),
        r"vip 1.000 0.500 -0.500 past the tolerance 8 regressed on found",
    )


def test_every_rendering_has_the_baselines_counts_in_a_confusion_matrix(folder, serve):
    expected = ["退款", "退款", "其他"]
    cases = [{"id": f"c{n}", "input": "q", "expected": label} for n, label in enumerate(expected)]
    given = {"old": ["退款", "退款", "投诉"], "new": ["退款", "其他", "其他"]}
    variants = {name: folder.recorded(name, {f"c{n}": x for n, x in enumerate(row)}) for name, row in given.items()}
    folder.eval(cases, variants=variants, graders={"intent": {"check": "label"}})
    markscheme.run()
    assert_shown(renderings(folder, serve(), "old", "new"), "其他 0 → 1 0 1 → 0 1 ", "退款 0 → 1 2 → 1 0 2 ")


def test_reports_and_the_case_page_show_each_sides_changes_to_its_workspace(folder, serve):
    shutil.copytree(
        REPO / "examples" / "coding-task", folder.path, dirs_exist_ok=True, ignore=lambda *_: [".markscheme"]
    )
    folder.write("markscheme.yaml", (folder.path / "markscheme.yaml").read_text() + "gate: {confirm: false}\n")
    excerpt = markscheme.run().excerpts[0]
    app = serve()
    texts = renderings(folder, app, "thorough", "hasty")
    assert_shown(texts, r"changed \S+\.py")
    added = [
        [line for line in diff.splitlines() if line.startswith("+ ")] for diff in (excerpt.baseline_diff, excerpt.diff)
    ]
    assert added[0] != added[1]
    page = visible(app.get("/runs/hasty/case", id=excerpt.case, baseline="thorough").text)
    whole = {"case page": page} | {name: texts[name] for name in ("md", "html", "web")}
    assert_shown(whole, *(re.escape(" ".join(lines[-1].split())) for lines in added))


def test_the_html_report_has_every_candidate(folder, serve):
    support_desk(folder)
    downloaded = serve().get("/api/runs/team/new/report", baseline="old").text
    for report in (markscheme.report(format="html"), downloaded):
        assert re.findall("<h1>(.*?)</h1>", report) == ["old → team/new", "old → worst"]
        assert report.count("<strong>Regressed.</strong>") == 2
        assert "no idea" in visible(report)


def test_a_variant_with_a_slash_in_its_name_is_found(folder, serve):
    run = support_desk(folder).runs[1]
    app = serve()
    for name in ("team/new", "team%2Fnew"):
        assert app.get(f"/api/runs/{name}").json["runs"][0]["id"] == run.id
        assert app.get(f"/api/runs/{name}/cases").json["total"] == 4
        assert app.get(f"/api/runs/{name}/case", id="rag").json["variant"] == "team/new"
        assert app.get(f"/api/runs/{name}/variant").json == {"answers": {"file": "new.jsonl"}}
        assert app.get(f"/runs/{name}/case", id="rag").status == 200
    assert app.get("/api/runs/team/old").status == 404


def test_two_texts_are_cut_so_that_their_first_difference_is_in_view():
    chance = random.Random(0)
    for _ in range(500):
        shared = "".join(chance.choices("ab 中\n", k=chance.randint(0, 150)))
        before, after = (shared + mark + "c" * chance.randint(0, 80) for mark in "XY")
        old, new = from_difference(before, after, 40)
        assert old[:40].index("X") == new[:40].index("Y")
        assert before.endswith(old.removeprefix("…")) and after.endswith(new.removeprefix("…"))


@pytest.mark.browser
def test_a_journey_from_the_list_to_a_difference_and_back(folder, serve, page, expect):
    support_desk(folder)
    page.goto(serve().url)
    for name in ("old", "team/new"):
        page.get_by_label(f"Pick {name} ").check()
    for _ in range(2):  # the second time with the ticks that Back brings back
        page.get_by_role("button", name="Compare").click()
        expect(page.locator("h1")).to_have_text("old → team/new")
        page.go_back()
        page.reload()
        expect(page.locator("[name=pick]:checked")).to_have_count(2)
    page.get_by_role("button", name="Compare").click()

    rag = page.locator("article", has_text="关于 rag").locator(".sides").first
    expect(rag).to_contain_text("It is 2*3*4", use_inner_text=True)
    page.get_by_label("Format Markdown").check()
    expect(rag).to_contain_text("It is 234", use_inner_text=True)
    page.get_by_label("Format Markdown").uncheck()

    page.get_by_label("Search").fill("不能退款")
    page.keyboard.press("Enter")
    expect(page.locator("article h3")).to_have_text(["long"])
    page.get_by_role("link", name="long").click()
    expect(page.locator("h1")).to_have_text("long fail")
    folded = page.locator(".sample[open] .long > .content").last.bounding_box()
    mark = page.locator(".sample[open] ins").first.bounding_box()
    assert folded["y"] <= mark["y"] < folded["y"] + folded["height"]
    page.get_by_text("Show all").nth(1).click()
    expect(page.locator(".sample[open] .long").last).to_contain_text(LONG + "不能退款。", use_inner_text=True)
    page.reload()
    page.keyboard.press("u")
    expect(page.get_by_label("Search")).to_have_value("不能退款")


@pytest.mark.browser
def test_a_journey_from_a_case_to_one_of_its_calls_and_back(folder, server, serve, page, expect):
    shopping_agent(folder, server)
    page.goto(serve().url)
    page.locator("#runs").get_by_role("link", name="new").click()
    expect(page.locator("#changed .removed")).to_have_text("- 核对订单以后再退款。")
    page.get_by_role("link", name="订单-1").click()
    calls = page.locator(".sample[open] table.calls")
    expect(calls.last.locator("tbody tr").last).to_have_text("Call 2 big 100 10 $0.0100")
    expect(calls.get_by_text("reused", exact=True)).to_have_count(1)
    calls.first.get_by_role("link", name="Call 2").click()
    expect(page.locator(".conversation")).to_contain_text("核对订单以后再退款。")
    page.keyboard.press("u")
    expect(page.locator("h1")).to_have_text("订单-1 fail")
