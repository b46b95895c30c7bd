"""How a grid with long names and short labels is fitted to the room that it has."""

from optstat.report.dialects.blocks import Grid, GridColumn
from optstat.report.dialects.page import page_text
from optstat.report.dialects.terminal import terminal_text

NAME = "fmt::v11::detail::format_dragon(basic_fp<unsigned __int128>, unsigned int, int, buffer<char>&, int&)"
COLUMNS = [
    GridColumn("name", "label"),
    GridColumn("module", "label"),
    *map(GridColumn, ("base", "head", "change", "%")),
    GridColumn("", "word"),
]
GRID = Grid(COLUMNS, [[NAME, "libfmt.so(format.cc)", "6,910", "5,182", "-1,728", "-25.0%", "renamed"]])


def test_a_mark_stays_in_its_row_and_a_member_keeps_its_name():
    _, line = terminal_text([GRID], width=80).splitlines()
    assert len(line) <= 80 and line.endswith("renamed") and "…(format.cc)" in line


def test_a_short_label_is_not_broken_for_a_long_name():
    assert "libfmt.so(format.cc)" in terminal_text([GRID], width=100)
    assert '<td class="label short"><div>libfmt.so(format.cc)' in page_text([GRID])


def test_a_label_wraps_between_its_words():
    text = terminal_text([Grid(COLUMNS[:2], [["x" * 40, "space::the_name_of_a_long_function()"]])], width=60)
    assert [line.split()[-1] for line in text.splitlines()[-2:]] == [
        "…::the_name_of_a_long_",
        "function()",
    ]
