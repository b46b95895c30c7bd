import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from samples import write_sample
from support import build, cli, declare, lacking, need, report, row

HOSTILE = [
    *(
        "a|b",
        "`tick`",
        "two\nlines",
        "vector<T>",
        "=1+1",
        "*x* _y_ ~z~ $w$",
        "[a](b)",
        "a\\|b",
        "&amp;",
        "# 1. x",
        "@me #12 :smile:",
    ),
    *(
        "</script><script>window.ran=1</script>",
        "<img src=x onerror=window.ran=1>",
        "</text><svg onload=window.ran=1>",
        "<!--",
        "{{ 7*7 }}",
        "constructor",
    ),
]


def hostile(*factors):
    declared = declare("<i>t</i>", unit="<b>", better="lower", noisy=True)
    return [
        report(
            f"{number}.jsonl",
            {"meta": {"system": f"<script>window.ran={number}</script>"}},
            declared,
            *(
                row(name, "benchmark", **{"<i>t</i>": (100 + place + noise / 10) * factor})
                for place, name in enumerate(HOSTILE)
                for noise in range(5)
            ),
        )
        for number, factor in enumerate(factors)
    ]


def test_names_stay_text_in_markdown():
    text = cli("diff", *hostile(1, 2), "--format=markdown", "--top=50").out
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    cells = [tokens[place + 2] for place, token in enumerate(tokens) if token.type == "tr_open"][1:]
    assert sorted(
        "".join(part.content for part in cell.children if part.type == "text") for cell in cells
    ) == sorted(name.replace("\n", "\\n") for name in HOSTILE)
    assert {
        part.content for token in tokens for part in token.children or () if part.type == "html_inline"
    } == {"<code>", "</code>"}
    assert (
        text.startswith("**&lt;i&gt;t&lt;/i&gt;**: geomean **+100.0%**; **17 regressed**.")
        and "<details>" in text
    )


def test_markdown_fits_a_comment_and_counts_what_it_leaves_out():
    for file, size in (("a", 1), ("b", 2)):
        report(
            file,
            declare("size", better="lower"),
            *(row(f"é{number}" + "x" * 300, size=size) for number in range(3000)),
        )
    result = cli("diff", "a", "b", "--format=markdown", "--top=3000", "--max-total=size=1%")
    listed = result.out.count("| é")
    assert result.status == 1 and result.out.startswith("**Gate failed**")
    assert len(result.out.encode()) < 65_536 and listed > 100 and f"and {3000 - listed:,} more" in result.out


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        lacking("playwright")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )


@pytest.fixture
def opened(browser):
    """Opens a command's page without a network; any complaint of the browser fails the test."""
    context, faults = browser.new_context(offline=True), []

    def open_page(*arguments):
        result = cli(*arguments, "--format=html")
        assert result.status == 0, result.err
        Path("page.html").write_bytes(result.raw)
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.endswith("/page.html") or faults.append(request.url))
        page.goto(Path("page.html").absolute().as_uri())
        return page

    yield open_page
    context.close()
    assert not faults


def column(page, place=1):
    return page.locator(".grid").first.locator(f"tbody td:nth-child({place})").all_inner_texts()


def test_a_large_page_sorts_and_searches(opened):
    for file, factor in (("a", 0), ("b", 1)):
        report(
            file,
            declare("size", better="lower"),
            *(row(f"f{n}", size=900 + n + factor * (n % 7)) for n in range(3000)),
        )
    page = opened("diff", "a", "b")
    assert "2,571 regressed" in page.inner_text(".verdict") and page.locator("svg").count() == 1
    assert len(column(page)) == 25 and "25 of 3,000 rows" in page.inner_text(".count")
    page.click("th:has-text('base')")
    assert column(page)[:2] == ["f2999", "f2998"]
    page.click("th:has-text('base')")
    assert column(page, 2)[:2] == ["900", "901"]
    page.click("text=Show more")
    assert len(column(page)) == 275
    page.fill("input", "F1234")
    assert column(page) == ["f1234"]


def test_times_sort_by_their_value_and_the_page_follows_the_dark_scheme(opened):
    report(
        "a",
        declare("t", unit="ns", noisy=True),
        *(row(name, t=time) for name, time in (("ms", 2e6), ("ns", 900), ("s", 1e9), ("us", 30e3))),
    )
    page = opened("show", "a")
    page.click("th:nth-child(2)"), page.click("th:nth-child(2)")
    assert column(page) == ["ns", "us", "ms", "s"]
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


@pytest.mark.parametrize(
    ("command", "factors"), [("diff", (1, 2)), ("show", (1,)), ("history", (1,) * 6 + (2,) * 6)]
)
def test_hostile_names_run_nothing(opened, command, factors):
    page = opened(command, *hostile(*factors))
    assert page.locator("svg").count()
    for _ in range(2):
        assert sorted(column(page)) == sorted(name.replace("\n", "\\n") for name in HOSTILE)
        page.click("th")
    assert page.evaluate("window.ran") is None and not page.locator("img, i, main b").count()


def test_each_kind_of_table_has_its_chart(opened):
    time = declare("kernel_ns", unit="ns", noisy=True)
    report(
        "k",
        time,
        row("saxpy", "benchmark", kernel_ns=100, flops=200, moved_bytes=1200),
        row("licm", "pass", pass_ns=5),
    )
    text = opened("show", "k").inner_text("main")
    assert "12 GB/s, 2 GFLOP/s" in text and "Passes by time" in text
    files = [
        build(f"{name}.c", f"int f(int *a) {{ return {body}; }}")
        for name, body in (("a", "*a"), ("b", "*a * a[1] + 3"))
    ]
    assert opened("diff", *files).locator(".bar").count() == 2
    trace = write_sample("rocprof-csv", "trace.csv", count=200)
    assert opened("profile", trace).locator("svg").count() == 2


def test_a_page_shows_the_code_that_changed(opened):
    files = [build(f"{name}.c", f"int f(void) {{ return {value}; }}") for name, value in (("a", 1), ("b", 2))]
    page = opened("explain", *files, "f")
    assert page.locator("pre.code .bad").count() == page.locator("pre.code .good").count() == 1
