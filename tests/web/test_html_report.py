import random
import re

from web_kit import capitals

import markscheme
from markscheme.core.results import Metric
from markscheme.reports.html.differences import differences
from markscheme.reports.html.plots import Axis


def marked(pieces):
    return "".join(f"[{text}]" if changed else text for text, changed in pieces)


def test_the_report_is_the_comparison_in_one_file(folder):
    capitals(folder)
    assert folder.cli("report", "old", "new", "--out", "report.html").code == 0
    text = (folder.path / "report.html").read_text("utf-8")
    assert "<strong>Regressed.</strong>" in text
    assert re.findall("<h3>(.*)</h3>", text) == ["peru", "中国/1", "kenya", "japan", "france"]
    assert "It is <del>Lima</del>, I think." in text
    assert "首都是<ins>上海</ins>。" in text
    assert not re.search(r"<script|<link|href=|src=|url\(|@import", text)


def test_a_run_alone_is_reported_and_a_long_list_says_that_it_is_cut(folder):
    folder.eval(
        60,
        variants={"v": folder.recorded("v", {f"c{n}": "no" for n in range(60)})},
        graders={"same": {"check": "equals"}},
    )
    markscheme.run()
    text = markscheme.report(format="html")
    assert ("the first 50 of 60 cases" in text, text.count("<article")) == (True, 50)


def test_the_plot_puts_a_drop_past_its_tolerance_and_draws_no_interval_beside_the_evidence(folder):
    capitals(folder, gate={"tolerance": 0.1})
    row = re.search(r">right</th>.*?</tr>", markscheme.report(format="html"), re.DOTALL)[0]
    limit, low, high, point = map(
        float, re.search(r'limit" x1="(.*?)%.*span" x1="(.*?)%" x2="(.*?)%.*cx="(.*?)%', row, re.DOTALL).groups()
    )
    assert low == point == high < limit < 50
    assert abs((50 - point) / (50 - limit) - 0.25 / 0.1) < 0.01


def test_differences_mark_words_and_chinese_characters():
    for before, after, old, new in [
        ("a b", "a b", "a b", "a b"),
        ("", "new", "", "[new]"),
        (
            "Red cats sleep all day.",
            "Big cats sleep all night.",
            "[Red] cats sleep all [day].",
            "[Big] cats sleep all [night].",
        ),
        ("我们明天去北京。", "他们明天去上海。", "[我]们明天去[北京]。", "[他]们明天去[上海]。"),
        ("one\ntwo", "one two", "one[\n]two", "one[ ]two"),
    ]:
        assert tuple(map(marked, differences(before, after))) == (old, new)


def test_differences_lose_no_text_and_leave_unmarked_only_what_is_shared():
    rng = random.Random(0)
    for _ in range(1000):
        texts = [
            "".join(rng.choices(["cats", "dogs", " ", " ", "\n", ",", "猫", "狗"], k=rng.randint(0, 25))) for _ in "ab"
        ]
        sides = differences(*texts)
        assert ["".join(text for text, _ in side) for side in sides] == texts
        old, new = ("".join(text for text, changed in side if not changed) for side in sides)
        assert old == new


def test_an_axis_holds_its_intervals_between_round_numbers():
    def ticks(low, high):
        metric = Metric(value=low, scored=1, total=1, ci=(low, high), direction="higher", core=True)
        return [round(tick, 9) for tick in Axis.over([metric]).ticks]

    assert ticks(0.62, 1) == [0.6, 0.7, 0.8, 0.9, 1]
    assert ticks(130, 870) == [0, 200, 400, 600, 800, 1000]
    assert ticks(0, 0) == [0, 0.5]
