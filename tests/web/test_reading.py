"""How answers, conversations and images are shown, and that search finds what is shown."""

import json
import random
import re
from html.parser import HTMLParser

import pytest
from web_kit import MARKUP, words

import markscheme
from markscheme.reports.html.reading import show, show_pair
from markscheme.web.comparison_pages import case_list
from markscheme.web.project_view import ProjectView

PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
EQUALS = {"same": {"check": "equals"}}


def trace(*calls):
    messages = [{"role": "user", "content": "Where is my order?"}]
    for n, (name, arguments, result) in enumerate(calls):
        call = {"id": f"t{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"t{n}", "content": json.dumps(result)},
        ]
    return [*messages, {"role": "assistant", "content": "Done."}]


def agents(folder):
    """Two agents whose second tool call differs, asked a question with an image."""
    image = {"type": "image_url", "image_url": {"url": PIXEL}}
    chat = [{"role": "user", "content": [{"type": "text", "text": "Look at\nthis parcel."}, image]}]
    look = ("find_order", {"id": 7}, {"状态": "已发货"})
    variants = {
        name: folder.recorded(name, {"c0": {"answer": "Done.", "trace": trace(look, (tool, {"id": 7}, "ok"))}})
        for name, tool in (("old", "track"), ("new", "refund"))
    }
    folder.eval([{"id": "c0", "input": chat, "expected": "Done."}], variants=variants, graders=EQUALS)
    markscheme.run()


def test_two_conversations_are_shown_with_the_first_different_call_marked(folder, serve):
    agents(folder)
    for page in (serve().get("/runs/new/case", id="c0", baseline="old").text, markscheme.report(format="html")):
        assert re.findall(r'tool call differs" open>.*?<b>(.*?)</b>', page, re.DOTALL) == ["track", "refund"]
        assert "step 2: called refund(id=7) ; the baseline called track(id=7)" in words(page)
        assert 'Result of find_order { "状态": "已发货" }' in words(page)
        assert f'<img class="attached" src="{PIXEL}"' in page


def test_markdown_is_formatted_and_loads_nothing():
    for text, expected in [
        ("**bold** <b>tag</b>", "<strong>bold</strong> &lt;b&gt;tag&lt;/b&gt;"),
        ("**注意：**正文", "<strong>注意：</strong>正文"),
        ("![a cat](http://localhost/cat.png)", "[Image, not loaded: a cat http://localhost/cat.png]"),
        (f"![dot]({PIXEL})", f'<img src="{PIXEL}" alt="dot">'),
        ("[here](/api/job)", '<a title="/api/job">here</a>'),
        ("| a |\n|--:|\n| 1 |", "<td>1</td>"),
        ('{"\\u4e2d":[1]}', "{\n  &#34;中&#34;: [\n    1\n  ]\n}"),
    ]:
        assert expected in show(text).formatted, text
    assert show("2 * 3 * 4 is snake_case_name").formatted is None


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(str(page))
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_any_text_gives_only_our_tags_and_its_raw_form_is_exact():
    pieces = [*"*`\n[]()|#>\"' 中", "**", "```", "\n\n", "![", "](", "- ", "&amp;", "word", MARKUP, PIXEL]
    pieces += ["javascript:x", "http://localhost/", "<http://localhost/>", "\n|-|\n"]
    ours = {"p", "br", "hr", "em", "strong", "s", "code", "pre", "a", "img", "span", "ul", "ol", "li", "blockquote"}
    ours |= {"table", "thead", "tbody", "tr", "th", "td", "del", "ins"}
    rng = random.Random(0)
    for _ in range(300):
        texts = ["".join(rng.choices(pieces, k=rng.randint(0, 20))) for _ in "ab"]
        for text, shown in zip(texts, show_pair(*texts), strict=True):
            assert Parsed(shown.raw).text == text
            formatted = Parsed(shown.formatted or "")
            assert formatted.tags <= ours, text
            for name, value in formatted.attributes:
                assert name in ("class", "title", "alt", "rel", "start", "href", "src"), text
                assert value.startswith({"href": "http://", "src": "data:image/gif"}.get(name, "")), text


def test_search_finds_what_the_reader_sees(folder, serve):
    answers = {
        "json": json.dumps({"feedback": "时态错误", "note": 'Say "went".'}),
        "lines": "The first line\nends here. 第一行\n结束。",
        "markdown": "It is **very** important.",
        "agent": {"answer": "Done.", "trace": trace(("find_order", {"city": "上海"}, {"state": "已发货"}))},
        "chat": "Yes.",
    }
    chat = [{"role": "user", "content": "Is my\nparcel late?"}]
    cases = [{"id": id, "input": chat if id == "chat" else "q", "expected": "x"} for id in answers]
    folder.eval(cases, variants={"v": folder.recorded("v", answers)}, graders=EQUALS)
    markscheme.run()
    app = serve()
    for expected, texts in [
        (["json"], ["时态错误", '"feedback": "时态', 'Say "went"']),
        (["lines"], ["line ends", "第一行结束"]),
        (["markdown"], ["is very important", "**very**"]),
        (["agent"], ["find_order", "上海", "已发货", "my order"]),
        (["chat"], ["my parcel"]),
        ([], ["tool_call_id", "role", "first ends"]),
    ]:
        for text in texts:
            assert [row["case"] for row in app.get("/api/runs/v/cases", text=text).json["cases"]] == expected, text


def test_search_finds_any_piece_of_a_tools_result(folder, serve):
    rng = random.Random(0)
    pieces = [*' \n"\\*_[](),:中文É%', "word", "Next", "n", "u4e2d"]
    results = {f"c{n}": "".join(rng.choices(pieces, k=30)) for n in range(8)}
    answers = {}
    for id, result in results.items():
        messages = trace(("find", {}, ""))
        messages[2]["content"] = result
        answers[id] = {"answer": "Done.", "trace": messages}
    folder.eval(8, variants={"v": folder.recorded("v", answers)}, graders=EQUALS)
    markscheme.run()
    view = ProjectView(markscheme.Project(folder.path))
    for id, result in list(results.items()) * 15:
        start = rng.randrange(len(result) - 8)
        text = result[start : start + rng.randint(3, 8)]
        assert id in [case.case for case in case_list(view, "v", None, text=text).cases], text


@pytest.mark.browser
def test_a_long_answer_is_folded_below_its_verdicts_and_can_be_formatted(folder, serve, page, expect):
    answer = "\n".join(f"- **Line** {n}" for n in range(400))
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": answer})}, graders=EQUALS)
    markscheme.run()
    report = folder.write("report.html", markscheme.report(format="html"))
    pages = {report.as_uri(): ".reasons", serve().url + "/runs/v/case?id=c0": "[data-grader=same]"}
    for address, verdict in pages.items():
        page.goto(address)
        text = page.locator(".side .reading")
        assert page.locator(verdict).bounding_box()["y"] < text.bounding_box()["y"]
        assert text.bounding_box()["height"] < 400
        page.get_by_text("Show more" if verdict == ".reasons" else "Show all (400 lines)").click()
        assert text.bounding_box()["height"] > 2000
        assert "- **Line** 7" in text.inner_text()
        page.get_by_label("Format Markdown").check()
        assert "**Line**" not in text.inner_text()
    page.reload()
    expect(page.get_by_label("Format Markdown")).to_be_checked()


@pytest.mark.browser
def test_images_are_drawn_and_tool_results_are_folded(folder, serve, page, expect):
    agents(folder)
    page.goto(serve().url + "/runs/new/case?id=c0&baseline=old")
    expect(page.locator("img.attached")).to_have_js_property("naturalWidth", 1)
    old, new = (side.bounding_box() for side in page.locator(".of-trace .side").all())
    assert old["y"] == new["y"] and old["x"] < new["x"]
    result = page.locator(".tool.result").first
    expect(result.locator(".reading")).to_be_hidden()
    result.locator("summary").click()
    expect(result.locator(".formatted")).to_contain_text('"状态": "已发货"')
