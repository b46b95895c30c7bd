"""Every kind of page can be read and used: in light and dark, on a desktop and a phone, by mouse and by keys."""

from itertools import product
from urllib.parse import urlencode

import pytest

from pages import (
    DESKTOP,
    HOSTILE,
    KINDS,
    LONG_NAME,
    PHONE,
    column,
    hostile,
    kernels,
    objects,
    series,
    serious_faults,
)
from samples import write_sample
from support import build, declare, report, row

# Each of these returns what is wrong with the page as it is shown.
SMALL_OR_STRAY_TEXT = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), faults = [];
  while (walker.nextNode()) {
    const holder = walker.currentNode.parentElement, range = document.createRange();
    if (!walker.currentNode.data.trim() || !holder.checkVisibility()) continue;
    if (parseFloat(getComputedStyle(holder).fontSize) < 11) faults.push(['small', holder.outerHTML]);
    range.selectNodeContents(walker.currentNode);
    const text = range.getBoundingClientRect(), figure = holder.closest('figure')?.getBoundingClientRect();
    if (figure && (text.left < figure.left - 1 || text.right > figure.right + 1)) faults.push(['clipped', holder.outerHTML]);
  }
  for (const axis of document.querySelectorAll('.across')) {
    const boxes = [...axis.children].map((label) => label.getBoundingClientRect());
    if (boxes.some((box, place) => place && box.left < boxes[place - 1].right)) faults.push(['overprinted', axis.outerHTML]);
  }
  for (const line of document.querySelectorAll('tr')) if (line.offsetHeight > 400) faults.push(['tall', line.innerText]);
  for (const box of document.querySelectorAll('.scrolls')) {
    if (innerWidth < 600 && box.scrollWidth > box.clientWidth) faults.push(['sideways', box.innerText]);
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push(['sideways', document.documentElement.scrollWidth]);
  return faults;
}"""
FOCUS = """() => {
  const stop = document.activeElement, box = stop.getClientRects()[0];
  if (stop === document.body) return null;
  const [x, y] = [Math.min(Math.max(box.left, 0) + 4, innerWidth - 1), Math.min(Math.max(box.top, 0) + 6, innerHeight - 1)];
  return {
    html: stop.outerHTML.slice(0, 200),
    isLabelled: Boolean(stop.ariaLabel || stop.labels?.[0]?.innerText || stop.innerText.trim()),
    isSeen: box.width > 0 && stop.contains(document.elementFromPoint(x, y)),
    isMarked: getComputedStyle(stop).outlineStyle !== 'none',
  };
}"""


@pytest.mark.parametrize("kind", KINDS)
def test_each_view_is_legible_and_accessible(opened, kind):
    command, addresses = KINDS[kind]
    page, backgrounds = opened(*command()), set()
    page.evaluate("document.body.style.fontFamily = 'DejaVu Sans'")  # It is among the widest.
    for size, address in product((DESKTOP, PHONE), addresses):
        page.set_viewport_size(size)
        page.goto(f"{page.url.partition('#')[0]}#{address}")
        assert page.evaluate(SMALL_OR_STRAY_TEXT) == [], (size, address)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert serious_faults(page) == [], (size, address, scheme)
    assert len(backgrounds) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_the_keyboard_stops_only_where_people_can_see_it_and_sorts_as_the_mouse_does(opened, kind):
    command, addresses = KINDS[kind]
    page = opened(*command())
    for size, address in ((DESKTOP, addresses[0]), (PHONE, addresses[len(addresses) // 2])):
        page.set_viewport_size(size)
        page.goto(f"{page.url.partition('#')[0]}#{address}")
        page.focus("header input")
        for _ in range(25):
            if (stop := page.evaluate(FOCUS)) is None:
                break
            assert stop["isLabelled"] and stop["isSeen"] and stop["isMarked"], (size, address, stop)
            page.keyboard.press("Tab")
    page.goto(f"{page.url.partition('#')[0]}#{'view=explore' if page.locator('nav').count() else ''}")
    header = page.locator("th.label:visible").first
    header.click()
    assert header.get_attribute("aria-sort") == "ascending"
    ascending = column(page, table="table:has(th.label):visible")
    header.locator("button").press("Enter")
    assert header.get_attribute("aria-sort") == "descending"
    assert [name.lower() for name in ascending] == sorted(
        name.lower() for name in ascending
    ) or "…" in "".join(ascending)
    assert page.evaluate("document.activeElement.closest('th').ariaSort") == "descending"


@pytest.mark.parametrize(
    ("command", "factors"), [("diff", (1, 2)), ("show", (1,)), ("history", (1,) * 6 + (2,) * 6)]
)
def test_hostile_names_run_nothing(opened, command, factors):
    page = opened(command, *hostile(*factors), address="view=explore")
    assert page.locator("figure").count()
    for _ in range(2):
        assert sorted(column(page)) == sorted(name.replace("\n", "\\n") for name in HOSTILE)
        page.locator("th:visible").first.click()
    for name in HOSTILE if command == "diff" else ():
        page.get_by_role("link", name=name.replace("\n", "\\n"), exact=True).click()
        assert page.inner_text("#explore h1") == name.replace("\n", "\\n")
        page.go_back()
    fields = ("metric", "in", "row", "sort", "rows", "line", "open", "sort0", "rows0")
    for text in (*HOSTILE[-6:], "__proto__", "-1", "1e999"):
        for more in ({}, {"q": text}, {"view": text}):
            page.goto(
                f"{page.url.partition('#')[0]}#{urlencode({'view': 'explore', **dict.fromkeys(fields, text), **more})}%"
            )
            assert (
                page.evaluate("window.ran") is None
                and not page.locator("img, i, main b, main svg[onload]").count()
            )


def test_a_large_table_sorts_by_value_and_keeps_its_view_in_the_address(opened):
    times = {"ms": 2e6, "ns": 900, "s": 1e9, "us": 30e3} | {f"f{n}": 2e9 + 1e7 * n for n in range(3000)}
    page = opened(
        "show",
        report(
            "a", declare("t", unit="ns", noisy=True), *(row(name, t=time) for name, time in times.items())
        ),
    )
    assert len(column(page)) == 25 and "25 of 3,004 rows" in page.inner_text(".count")
    page.click("th:nth-child(2)"), page.click("th:nth-child(2)"), page.click("text=Show more")
    page.reload()
    assert column(page)[:4] == ["ns", "us", "ms", "s"] and len(column(page)) == 275
    page.fill("header input", "F1234")
    assert column(page) == ["f1234"]
    page.go_back()
    assert len(column(page)) == 275 and page.input_value("header input") == ""


def test_a_search_puts_the_best_matches_at_the_top(opened):
    names = [*(f"re_parse_{n}" for n in range(60)), "parse_all", "parse"]
    sides = [
        report(
            f"{side}.jsonl", *(row(name, size=900 - (side + 1) * place) for place, name in enumerate(names))
        )
        for side in (0, 1)
    ]
    for command in (("diff", *sides), ("show", sides[0])):
        page = opened(*command)
        page.set_viewport_size({"width": 1366, "height": 657})
        page.type("header input", "parse")
        assert column(page)[:2] == ["parse", "parse_all"]
        assert 0 < page.locator("tbody tr:visible").first.bounding_box()["y"] < 300


def test_a_history_plots_regressions_first_and_names_every_series(opened):
    page = opened("history", *series())
    captions = page.locator("figcaption").all_inner_texts()
    assert (
        "::find(" in captions[0]
        and captions[1] == "worse: size"
        and "+4.00% at input 5" in page.inner_text("main")
    )
    assert column(page)[1] == "worse"
    page.fill("header input", "steady")
    assert page.locator("tbody tr:visible").inner_text().split() == [
        "steady",
        "70",
        "70",
        "0",
        "▁" * 8,
        "steady",
    ]


def test_a_long_name_leaves_the_other_columns_their_room(opened):
    sides = [
        report(
            f"{side}.jsonl",
            row(LONG_NAME * 9, key={"module": "src/parser/lexer.cpp"}, size=5 + side),
            row("f", key={"module": "a.c"}, size=1),
        )
        for side in (0, 1)
    ]
    for address in ("", "view=explore&flat=1", "view=details"):
        table = opened("diff", *sides, address=address).locator("table:visible").first
        assert table.bounding_box()["height"] < 120
        assert table.locator("td", has_text="lexer.cpp").bounding_box()["width"] > 100


def test_each_kind_of_table_has_its_chart(opened):
    text = opened("show", kernels()).inner_text("main")
    assert "12 GB/s, 2 GFLOP/s" in text and "Passes by time" in text and "1: saxpy" in text
    assert opened("diff", *objects()).locator(".bar").count() == 2
    assert (
        opened("profile", write_sample("rocprof-csv", "trace.csv", count=200)).locator("figure").count() == 2
    )


def test_the_page_of_an_explanation_shows_the_code_that_changed(opened):
    files = [build(f"{name}.c", f"int f(void) {{ return {value}; }}") for name, value in (("a", 1), ("b", 2))]
    page = opened("explain", *files, "f")
    assert page.locator("pre.code .bad").count() == page.locator("pre.code .good").count() == 1
