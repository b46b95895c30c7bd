"""The page of a diff leads from its answer down to a line of source, and its figures are the right ones."""

import re
import shlex
from pathlib import Path

import pytest

from optstat import Metric
from optstat.model.text.figures import amount, interval, percent
from optstat.report.explorer import building, details

from pages import column, libraries, program, timings
from support import cli, declare, report, row, sh


def cells(page, name):
    return (
        page.locator("tr:visible", has=page.get_by_role("link", name=name, exact=True))
        .first.locator("td")
        .all_inner_texts()
    )


def sizes_by_nm(path):
    lines = (line.split() for line in sh(f"nm -S {path}").splitlines())
    return {fields[3]: int(fields[1], 16) for fields in lines if len(fields) == 4 and fields[2] == "T"}


def sizes(base, head, **declared):
    declaration = declare("size", **{"better": "lower"} | declared)
    return [
        report(f"{side}.jsonl", declaration, *(row(name, size=size) for name, size in values.items()))
        for side, values in (("a", base), ("b", head))
    ]


def test_the_first_screen_has_the_verdict_the_gate_the_cause_the_doubts_and_what_was_compared(opened):
    page = opened("diff", *timings({"sort": 1.3, "find": 1}), "--max-each=t=5%", "--sizes-only")
    page.set_viewport_size({"width": 1366, "height": 657})
    for text in (
        "Gate failed",
        "1 regressed",
        "What failed the gate",
        "has no effect",
        "cc -O0",
        "cc -O1",
        "111111111111",
    ):
        box = page.get_by_text(text).first.bounding_box()
        assert box["y"] + box["height"] < 657, text


@pytest.mark.parametrize("by", ["mouse", "keyboard"])
def test_people_go_down_from_the_program_to_a_line_and_back(opened, by):
    paths = libraries()
    old, new = map(sizes_by_nm, paths)
    page = opened("diff", *paths)

    def follow(name):
        link = page.get_by_role("link", name=name, exact=True).first
        link.click() if by == "mouse" else link.press("Enter")

    follow("Explore")
    assert cells(page, "src")[1:3] == [f"{sum(side.values()):,}" for side in (old, new)]
    follow("src")
    assert (
        cells(page, "core")[3] == f"{new['scale'] - old['scale']:+}"
        and cells(page, "io.c")[3] == f"+{new['fresh']}"
    )
    follow("core")
    assert column(page) == ["scale.c"]
    page.check("text=Show unchanged")
    assert column(page) == ["scale.c", "keep.c"]
    follow("scale.c"), follow("scale")
    assert cells(page, "code_bytes")[1:3] == [str(old["scale"]), str(new["scale"])] and cells(
        page, "inst_count"
    )
    assert "line 4" in page.inner_text("#explore .verdict")
    assert cells(page, "scale.c:4")[-1] == "n += a[n] * a[n + 1] / 7;"
    follow("scale.c:4")
    page.reload()
    assert "imul" in " ".join(page.locator(".sides .added.is-chosen").all_inner_texts())
    page.go_back(), page.go_back(), page.go_back()
    assert column(page) == ["scale.c", "keep.c"]


def test_the_code_is_whole_with_what_is_unchanged_folded(opened):
    paths = libraries()
    page = opened("diff", *paths, address="view=explore&in=src%0Acore%0Ascale.c&row=scale")
    folded = page.locator(".sides > div").count()
    while page.locator(".sides button").count():
        page.click(".sides button")
    page.reload()
    assert page.locator(".sides > div").count() > folded + 50
    lines = page.evaluate(
        "[...document.querySelectorAll('.sides > div')].map((each) => each.matches('.source, .system') ? '' : each.textContent)"
    )
    for side, path in enumerate(paths):
        listed = re.findall(
            r"(?m)^ +\w+:\t(\w+)", sh(f"objdump -M intel --no-show-raw-insn --disassemble=scale {path}")
        )
        assert [text[2:].split()[0] for text in lines[side::2] if text] == listed


def test_the_treemap_has_areas_by_size_and_colours_by_change(opened):
    page = opened(
        "diff",
        *sizes({"up": 300, "down": 200, "same": 100}, {"up": 600, "down": 50, "same": 100}),
        address="view=explore",
    )
    tiles = {name: page.locator(".treemap a", has_text=name) for name in ("up", "down", "same")}
    areas = {name: (box := tile.bounding_box())["width"] * box["height"] for name, tile in tiles.items()}
    assert [areas[name] / areas["same"] for name in tiles] == pytest.approx([6, 2, 1], rel=0.01)
    assert [re.search(r"--tint:var\(--(\w+)", tile.get_attribute("style"))[1] for tile in tiles.values()] == [
        "bad",
        "good",
        "faint",
    ]
    tiles["down"].click()
    assert page.inner_text("#explore h1") == "down"


def test_added_and_removed_rows_sort_by_their_bytes(opened):
    base = {f"f{n}": 100 for n in range(200)}
    head = {name: 101 + place for place, name in enumerate(base)} | {"added": 2310}
    page = opened("diff", *sizes(base | {"removed": 900}, head), address="view=explore")
    assert column(page)[:3] == ["added", "removed", "f199"]
    page.click("#explore th:has-text('change')")
    assert column(page)[:2] == ["added", "f199"] and cells(page, "added")[3] == "+2,310"
    page.click("#explore th:has-text('change')")
    assert column(page)[:2] == ["removed", "f0"]


def test_arrows_follow_the_number(opened):
    page = opened(
        "diff", *sizes({"up": 1, "down": 9}, {"up": 7, "down": 3}, better="higher"), address="view=explore"
    )
    assert cells(page, "up")[-2:] == ["+600.0%", "▲ improved"] and cells(page, "down")[-1] == "▼ regressed"


def test_a_paired_change_agrees_with_its_percentage(opened):
    base = [100, 110, 120, 130, 200, 210, 220, 230, 240]
    head = [value * 1.1 for value in base]
    head[4] = 150  # The median falls, although all the other pairs rise.
    files = [
        report(
            f"{name}.jsonl",
            {"meta": {"measurement": "m"}},
            declare("t", unit="us", better="lower", noisy=True),
            *(row("k", "benchmark", sample=n, t=value) for n, value in enumerate(values)),
        )
        for name, values in (("a", base), ("b", head))
    ]
    page = opened("diff", *files, address="view=explore")
    old, new, change, share = cells(page, "k")[1:5]
    assert (old, new) == ("200 µs", "150 µs") and share.startswith("+")
    assert float(change.removesuffix(" µs")) == pytest.approx(200 * float(share[:-1]) / 100, abs=0.06)
    page.get_by_role("link", name="k", exact=True).click()
    assert (
        "estimated from pairs" in page.inner_text("#explore")
        and page.locator("#explore circle").count() == 18
    )
    assert re.search(f"{re.escape(change)} +{re.escape(share)}", cli("explain", *files, "k").out)


def test_rows_that_fail_the_gate_come_first_and_are_all_in_the_chart(opened):
    factors = {f"faster{n}": 0.3 for n in range(20)} | {f"slower{n}": 1.2 + n / 100 for n in range(18)}
    page = opened("diff", *timings(factors), "--max-each=t=5%")
    tracks = page.locator("#summary .track:has(svg)").all_inner_texts()
    assert len(tracks) == 18 and all("fails the gate; n = 12 and 12" in text for text in tracks)
    page.click("nav >> text=Explore")
    assert (
        column(page)[:19] == [*(f"slower{n}" for n in reversed(range(18))), column(page)[18]]
        and "faster" in column(page)[18]
    )
    assert cells(page, "slower0")[-2:] == ["12, 12", "▲ regressed; fails the gate"]


def test_a_hot_function_stands_beside_its_change_in_code(opened):
    page = opened("diff", *program())
    hot = page.locator("h2:has-text('Hot functions') + .grid tbody tr").first
    assert hot.locator("td").all_inner_texts() == ["blend", "60.0%", "75.0%", "+40 B"]
    hot.locator("a").click()
    assert cells(page, "code_bytes")[1:3] == ["100", "140"]
    page.click("text=See its share of the profile")
    assert cells(page, "self_instructions")[1:3] == ["60,000", "120,000"]


def test_a_row_beyond_the_budget_gives_the_command_that_shows_it(opened, monkeypatch):
    monkeypatch.setattr(details, "MOST_FUNCTIONS", 0)
    monkeypatch.setattr(building, "MOST_VALUES", 0)
    page = opened("diff", *libraries(), address="view=explore&in=src%0Acore%0Ascale.c&row=scale")
    assert "no room for its code" in page.inner_text("#explore") and not page.locator(".sides").count()
    assert "imul" in cli(*shlex.split(page.inner_text("#explore pre"))[1:]).out
    page.click("nav >> text=Explore")
    assert re.search(r"no room for \d+ metrics \(function.inst_count", page.inner_text("#explore"))


def test_a_page_compiles_nothing_unless_why_is_asked(opened):
    libraries()
    cli("replay", "new/src", "--with=a=gcc -O0", "--with=b=gcc -O2", "-o", "runs")
    assert "compiling again" not in cli("diff", "runs", "--format=html").err
    for flags, has_lines in (([], False), (["--why"], True)):
        page = opened("diff", "runs", *flags, address="view=explore&in=io.c&row=put")
        assert ("io.c:1" in page.inner_text(".sides")) == has_lines


def test_nameless_code_is_totalled_as_in_the_terminal(opened):
    libraries()
    sh("gcc -O1 -shared -fPIC -s old/src/io.c old/src/core/keep.c -o shown.so")
    sh(
        "gcc -O1 -c -fPIC -fvisibility=hidden old/src/core/keep.c && gcc -O1 -shared -fPIC -s old/src/io.c keep.o -o part.so"
    )
    totals = re.search(r"net .*?([\d,]+ → [\d,]+ B)", cli("diff", "shown.so", "part.so").out)[1]
    page = opened("diff", "shown.so", "part.so", address="view=explore")
    assert totals in page.inner_text("#explore") and "code without symbols" in column(page)


def test_an_integer_that_a_script_would_round_stays_exact(opened):
    page = opened("diff", *sizes({"f": 2**70}, {"f": 2**70 + 1}), address="view=explore")
    assert cells(page, "f")[1:4] == [f"{2**70:,}", f"{2**70 + 1:,}", "+1"]


def test_top_limits_the_rows_and_says_so(opened):
    files = sizes({f"f{n}": 100 for n in range(9)}, {f"f{n}": 101 + n for n in range(9)})
    page = opened("diff", *files, "--top=2", address="view=explore")
    assert column(page) == ["f8", "f7"] and "only 2 rows" in page.inner_text("#explore")
    assert not page.locator(".treemap").count()


def test_the_script_writes_numbers_as_the_terminal_does(opened):
    page = opened("diff", *sizes({"f": 1}, {"f": 2}))
    values = [0, 0.0123, 0.9996, 1, 12.34, 999.6, 1234.56, 2_345_678.9, 7.89e10, -4321.01]
    plain = {
        "isNoisy": False,
        "isInteger": False,
        "isEstimate": False,
        "nanoseconds": 0,
        "bytes": 0,
        "unit": "",
    }
    for metric, entry in (
        (Metric("x", type="float"), {}),
        (Metric("x", type="float", noisy=True, estimated=True), {"isNoisy": True, "isEstimate": True}),
        (Metric("x", type="float", unit="us"), {"nanoseconds": 1000}),
        (Metric("x", type="float", unit="bytes", noisy=True), {"isNoisy": True, "bytes": 1}),
    ):
        written = page.evaluate(
            "([values, metric]) => values.map((value) => amount(value, metric, {signed: true}))",
            [values, plain | entry],
        )
        assert written == [amount(float(value), metric, signed=True) for value in values]
    ratios = [1, 1.00002, 1.0123, 0.9, 1.5, 12.3456, 0.0004]
    assert page.evaluate("(ratios) => ratios.map(percent)", ratios) == list(map(percent, ratios))
    assert page.evaluate("interval(0.987, 1.234)") == interval(0.987, 1.234)


def test_a_link_leads_to_the_head_and_the_metric_that_it_stands_beside(opened):
    files = [
        report(
            f"{name}.jsonl", declare("a", better="lower"), declare("b", better="lower"), row("f", a=a, b=b)
        )
        for name, a, b in (("base", 100, 10), ("one", 110, 10), ("two", 150, 30))
    ]
    page = opened("diff", *files, "--max-each=b=5%")
    listed = page.locator("h2:has-text('Largest changes in a') + .grid a")
    for link, metric, values in (
        (listed.last, "a", ["100", "150"]),
        (page.locator("h2:has-text('What failed the gate') + .grid a"), "b", ["10", "30"]),
    ):
        assert f".{metric}&" in link.get_attribute("href")
        link.click()
        assert cells(page, metric)[1:3] == values and "base.jsonl → two.jsonl" in page.inner_text("#explore")
        page.go_back()


def test_a_label_in_a_chart_leads_to_its_row(opened):
    page = opened("diff", *timings({"sort": 1.3, "find": 1}))
    page.locator("#summary .track a", has_text="find").click()
    assert page.inner_text("#explore h1") == "find"


def test_failed_rows_are_on_the_summary_and_in_no_total(opened):
    def side(name, **other):
        rows = [row("f", key={"module": "a.c"}, size=10), row("g", key={"module": "b.c"}, **other)]
        return report(f"{name}.jsonl", declare("size", better="lower"), *rows)

    page = opened("diff", side("a", size=5), side("b", status="failed", message="it fell over"))
    assert "it fell over" in page.inner_text("#summary")
    page.click("nav >> text=Explore")
    assert "1 more not ok and in no total" in page.inner_text("#explore")
    assert cells(page, "b.c")[1:] == ["-", "-", "-", "-", "1 not ok"]


def test_the_focus_is_not_lost_with_the_button_that_had_it(opened):
    page = opened("diff", *libraries(), address="view=explore&in=src%0Acore%0Ascale.c&row=scale")
    page.locator(".sides button").first.press("Enter")
    assert page.evaluate("document.activeElement.parentElement.className") == "sides"
    files = sizes({f"f{n}": 1 for n in range(30)}, {f"f{n}": 2 for n in range(30)})
    page = opened("diff", *files, address="view=explore")
    page.locator("#explore >> text=Show more").press("Enter")
    assert page.evaluate("document.activeElement.textContent").strip() == "30 of 30 rows"
    page.get_by_role("link", name="f3", exact=True).press("Enter")
    page.go_back()
    assert page.evaluate("document.activeElement.tagName") == "H1"


def test_headers_of_one_name_keep_their_own_lines(opened):
    for folder, body in (("a", "x * K + 1"), ("b", "x / K - 7")):
        Path(folder).mkdir()
        Path(folder, "util.h").write_text(f"static inline int {folder}(int x) {{ return {body}; }}\n")
    Path("f.c").write_text(
        '#include "a/util.h"\n#include "b/util.h"\nint f(int x, int y) { return a(x) ^ b(y); }\n'
    )
    sh("gcc -O1 -g -DK=2 -c f.c -o old.o && gcc -O1 -g -DK=1001 -c f.c -o new.o")
    page = opened("diff", "old.o", "new.o")
    page.get_by_role("link", name="f", exact=True).first.click()
    assert "x * K" in cells(page, "a/util.h:1")[-1] and "x / K" in cells(page, "b/util.h:1")[-1]


def test_a_line_that_an_edit_moved_is_compared_with_itself(opened):
    before = "void g(int);\nvoid f(int x) {\n  g(x / 9);\n  g(x * x + 77);\n}\n"
    for side, text in (("a", before), ("b", before.replace("  g(x / 9", "  g(x % 7);\n  g(x / 9"))):
        Path(side).mkdir(), Path(side, "k.c").write_text(text)
        sh(f"gcc -O0 -g -c {side}/k.c -o {side}.o")
    page = opened("diff", "a.o", "b.o")
    page.get_by_role("link", name="f", exact=True).first.click()
    assert page.locator("#explore td a:has-text('k.c:')").all_inner_texts() == ["k.c:3"]
    _, base, *_, causes, source = cells(page, "k.c:3")
    assert (base, source) == ("0", "g(x % 7);") and causes.startswith("source change")
