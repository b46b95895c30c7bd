"""Markdown shows names as text, and fits a comment."""

from markdown_it import MarkdownIt

from pages import HOSTILE, hostile
from support import cli, declare, report, row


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
