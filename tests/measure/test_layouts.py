"""A side's links are repeated in many layouts, with the same instructions, or are said to have one."""

import re
import shlex
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from optstat.measure.layouts import rota
from optstat.measure.layouts.layout import Layout
from optstat.measure.layouts.schedule import Layouts
from optstat.measure.process.processes import Launcher
from optstat.measure.project.sides import Link, Side, Tree

from support import need

PARTS = "abcdef"
SOURCES = {
    **{f"{name}.c": f"int {name}(int x) {{ return x * {3 + i} + 1; }}" for i, name in enumerate(PARTS)},
    "unused.c": "int unused(void) { return 1; }",
    "main.c": "#include <stdio.h>\nint a(int), b(int), c(int), d(int), e(int), f(int);\n"
    'int main(int n, char **v) { printf("%d", a(b(c(d(e(f(n))))))); }',
}
PRINTED = str(3 * (4 * (5 * (6 * (7 * (8 + 1) + 1) + 1) + 1) + 1) + 1)
OBJECTS = "main.o a.o b.o c.o d.o e.o f.o"
COMPILE = "gcc -O2 -fPIC -c *.c"


@pytest.fixture
def launcher():
    need("gcc", "ar", "nm", "objdump", "readelf", "strip")
    with closing(Launcher()) as started:
        yield started


def built(before, links, after="true", *, sources=SOURCES, artifacts=("app",), name="side"):
    """Build a side by hand. `links` are the commands that count as recorded; the others are shell text."""
    tree = Tree(Path("place").absolute(), Path(name).absolute(), Path(f"{name}-spare").absolute())
    tree.parked.mkdir()
    recorded = []
    with tree.in_place() as root:
        for file, text in sources.items():
            (root / file).write_text(text + "\n")
        subprocess.run(" && ".join([before, *links, after]), shell=True, cwd=root, check=True)
        for argv in map(shlex.split, links):
            recorded.append(Link(tuple(argv), root, root / argv[argv.index("-o") + 1]))
    return Side(name, tree, None, artifacts=tuple(artifacts), links=tuple(recorded))


def printed(side, layout, command):
    with side.tree.in_place() as root, layout.applied_to(root):
        return subprocess.run(
            command, shell=True, cwd=root, check=True, capture_output=True, text=True
        ).stdout


def drawn(layouts, count, name="side"):
    return [layouts.for_round(number)[name] for number in range(count)]


def addresses(side, layout, file="app"):
    rows = map(str.split, printed(side, layout, f"nm -n {file}").splitlines())
    return {row[2]: int(row[0], 16) for row in rows if len(row) == 3 and row[2] in (*PARTS, "unused")}


def instructions(side, layout):
    """Return what objdump shows of each of the program's own functions, without addresses."""
    text = printed(side, layout, "objdump -d --no-show-raw-insn --no-addresses app")
    bodies = dict(re.findall(r"(?s)<([a-f])>:\n(.*?\tret)", text))
    return {name: bodies[name] for name in PARTS}


@pytest.mark.parametrize(
    "linker",
    ["bfd", "gold", "lld"],
)
def test_archive_members_are_shuffled_and_nothing_else_changes(launcher, linker):
    need(f"ld.{linker}")
    side = built(
        f"{COMPILE} && ar rc libparts.a ?.o unused.o",
        [f"gcc -fuse-ld={linker} -Wl,--gc-sections,-Map,app.map -o app main.o -L. -lparts"],
    )
    files = {path: path.read_bytes() for path in side.tree.parked.iterdir()}
    layouts = Layouts([side], 4, launcher)
    found = [addresses(side, layout) for layout in drawn(layouts, 4)]
    assert len({tuple(each) for each in found}) > 1
    assert all(set(each) == set(PARTS) for each in found)
    for layout in drawn(layouts, 2):
        assert printed(side, layout, "./app") == PRINTED
        assert instructions(side, layout) == instructions(side, Layout())
        assert re.search(r"GNU_STACK.* RW ", printed(side, layout, "readelf -lW app"))
    assert layouts.warnings("side") == []
    assert {path: path.read_bytes() for path in side.tree.parked.iterdir()} == files


@pytest.mark.parametrize(
    ("before", "link"),
    [
        ("true", "gcc -O2 -MD -x c main.c a.c b.c c.c d.c e.c f.c -s -o app"),
        (f"{COMPILE} && ar rcT p.a ?.o", "gcc main.o -Wl,--whole-archive,p.a,--no-whole-archive -o app"),
        ("gcc -O2 -fno-pie -c *.c", f"gcc -no-pie {OBJECTS} -o app"),
    ],
    ids=["sources", "whole thin archive", "fixed addresses"],
)
def test_other_kinds_of_link_are_shuffled(launcher, before, link):
    side = built(before, [link])
    files = sorted(side.tree.parked.iterdir())
    layouts = Layouts([side], 4, launcher)
    assert len({tuple(addresses(side, layout)) for layout in drawn(layouts, 4)}) > 1
    assert printed(side, drawn(layouts, 1)[0], "./app") == PRINTED
    assert layouts.warnings("side") == []
    assert sorted(side.tree.parked.iterdir()) == files


@pytest.mark.parametrize(
    "driver",
    [
        "gcc -g -flto -flto-partition=max -fno-inline",
        "clang -flto -fuse-ld=lld",
        "clang -flto=thin -fuse-ld=lld",
    ],
)
def test_lto_is_moved_without_being_optimised_again(launcher, driver):
    need(driver.split()[0], "ld.lld")
    side = built(f"{driver} -w -O2 -c main.c ?.c", [f"{driver} -O2 {OBJECTS} -o app"])
    layouts = Layouts([side], 4, launcher)
    assert not list(side.tree.parked.glob("*.*.*"))
    for name in OBJECTS.split():
        (side.tree.parked / name).unlink()
    assert len({printed(side, layout, "nm app | grep ' main'") for layout in drawn(layouts, 4)}) > 1
    assert printed(side, drawn(layouts, 1)[0], "./app") == PRINTED
    assert layouts.warnings("side") == []


def test_shared_libraries_are_linked_too_even_if_they_are_no_artifacts(launcher):
    side = built(
        COMPILE,
        ["gcc -shared a.o b.o c.o d.o e.o f.o -o libp.so.1", "gcc main.o ./libp.so.1 -o app"],
    )
    layouts = drawn(Layouts([side], 4, launcher), 4)
    assert len({tuple(addresses(side, layout, "libp.so.1")) for layout in layouts}) > 1
    assert printed(side, layouts[0], "./app") == PRINTED


def test_thread_local_offsets_and_a_static_c_library_do_not_prevent_shuffling(launcher):
    local = "__thread int own_{0}[9]; int *place_{0}(void) {{ return own_{0}; }}"
    sources = SOURCES | {f"{name}.c": SOURCES[f"{name}.c"] + local.format(name) for name in PARTS}
    side = built(COMPILE, [f"gcc -static {OBJECTS} -o app"], sources=sources)
    layouts = Layouts([side], 2, launcher)
    assert {printed(side, layout, "./app") for layout in drawn(layouts, 2)} == {PRINTED}
    assert layouts.warnings("side") == []


def test_padding_keeps_the_notes_on_protection(launcher):
    side = built(
        "gcc -O2 -fPIC -fcf-protection -c ?.c",
        ["gcc -shared -nostdlib a.o b.o -o p.so"],
        artifacts=["p.so"],
    )
    layout = Layouts([side], 2, launcher).for_round(0)["side"]
    assert layout.files
    assert "IBT, SHSTK" in printed(side, layout, "readelf -n p.so")


@pytest.mark.parametrize("body", ["return {};", "return {}(1) + 1;"], ids=["constant", "callee"])
def test_rival_weak_definitions_keep_their_order(launcher, body):
    weak = "int a(int), b(int); __attribute__((weak)) int choice(void) {{ {} }}"
    first, second = ("5", "7") if body == "return {};" else ("a", "b")
    sources = {
        "a.c": SOURCES["a.c"],
        "b.c": SOURCES["b.c"],
        "main.c": '#include <stdio.h>\nint choice(void); int main(void) { printf("%d", choice()); }',
        "x.c": weak.format(body.format(first)),
        **{f"y{i}.c": weak.format(body.format(second)) for i in range(9)},
    }
    rivals = " ".join(f"y{i}.o" for i in range(9))
    side = built(COMPILE, [f"gcc main.o a.o b.o x.o {rivals} -o app"], sources=sources)
    layouts = Layouts([side], 7, launcher)
    assert [printed(side, layout, "./app") for layout in drawn(layouts, 7)] == ["5"] * 7
    assert len({addresses(side, layout)["a"] for layout in drawn(layouts, 7)}) > 1
    (warning,) = layouts.warnings("side")
    assert "keep their order" in warning
    assert "the code of choice changed" in warning


@pytest.mark.parametrize(
    ("after", "artifact", "replaced"),
    [
        ("mkdir bin && cp app bin/copy && strip bin/copy", "app", {"app", "bin/copy"}),
        ("mv app moved", "moved", {"moved"}),
        ("strip app && ln -s app alias", "alias", {"app"}),
    ],
)
def test_a_file_that_was_stripped_copied_or_moved_is_replaced(launcher, after, artifact, replaced):
    side = built(COMPILE, [f"gcc {OBJECTS} -o app"], after, artifacts=[artifact])
    layouts = Layouts([side], 2, launcher)
    layout = layouts.for_round(0)["side"]
    assert set(layout.files) == replaced
    assert {printed(side, layout, f"./{name}") for name in replaced} == {PRINTED}
    assert layouts.warnings("side") == []


@pytest.mark.parametrize(
    ("is_recorded", "after", "cause"),
    [
        (True, "echo payload >> app", "was changed after its link"),
        (True, "sed -i 's/%d/%x/' app", "was changed after its link"),
        (True, "rm a.o", "files that are gone, such as a.o"),
        (True, "cp b.o a.o", "could not be linked again"),
        (False, f"gcc {OBJECTS} -o app", "has no recorded link"),
    ],
)
def test_a_link_that_cannot_be_repeated_has_one_layout(launcher, is_recorded, after, cause):
    side = built(COMPILE, [f"gcc {OBJECTS} -o app"] * is_recorded, after)
    as_built = (side.tree.parked / "app").read_bytes()
    layouts = Layouts([side], None, launcher)
    assert not any(layout.files for layout in drawn(layouts, 3))
    assert len({len(layout.variables["OPTSTAT_PADDING"]) for layout in drawn(layouts, 6)}) > 1
    (warning,) = layouts.warnings("side")
    assert cause in warning
    assert warning.endswith("the verdict holds for one layout")
    assert layouts.meta("side")["relinked"] is False
    assert (side.tree.parked / "app").read_bytes() == as_built


def test_sides_draw_their_own_layouts_and_cycle_through_them(launcher):
    sides = [built(COMPILE, [f"gcc {OBJECTS} -o app"], name=name) for name in ("old", "new")]
    layouts = Layouts(sides, 2, launcher)
    assert layouts.units(range(5)) == [0, 1, 0, 1, 0]
    assert layouts.for_round(4) == layouts.for_round(0)
    assert layouts.meta("old") == {"layouts": [[0, 1, 0, 1, 0]], "relinked": True}
    used = [(side, layouts.for_round(number)[side.name]) for side in sides for number in (0, 1)]
    assert len({str(addresses(*each)) for each in [*used, (sides[0], Layout())]}) == 5

    off = Layouts(sides, 1, launcher)
    assert (off.for_round(3)["old"], off.units([0, 1]), off.meta("old")) == (Layout(), [0, 1], {})
    assert "holds for one layout" in off.warnings("old")[0]


def test_each_rejection_varies_less(launcher):
    side = built(COMPILE, [f"gcc {OBJECTS} -o app"])
    layouts = Layouts([side], 3, launcher)
    layouts.reject("side", layouts.for_round(0)["side"], "its output changed")
    assert all(tuple(addresses(side, each)) == tuple(PARTS) and each.files for each in drawn(layouts, 3))
    assert "keep their order" in layouts.warnings("side")[0]
    layouts.reject("side", layouts.for_round(0)["side"], "its output changed")
    assert not layouts.for_round(1)["side"].files
    assert "holds for one layout" in layouts.warnings("side")[0]
    layouts.reject("side", layouts.for_round(0)["side"], "its output changed")
    assert layouts.for_round(0)["side"] == Layout()


def test_a_rejected_environment_leaves_the_links_varied(launcher):
    layouts = Layouts([built(COMPILE, [f"gcc {OBJECTS} -o app"])], 2, launcher)
    layouts.reject("side", replace(layouts.for_round(0)["side"], files={}), "w prints something else")
    assert all(layout.files and not layout.variables for layout in drawn(layouts, 2))
    (warning,) = layouts.warnings("side")
    assert "environment is not varied" in warning


@pytest.mark.parametrize(("link_seconds", "fewest", "most"), [(0.01, 130, 135), (1, 18, 22)])
def test_links_take_at_most_half_of_the_time(monkeypatch, link_seconds, fewest, most):
    now = [0.0]
    monkeypatch.setattr(rota.time, "monotonic", lambda: now[0])
    turns, linked = rota.Rota(None), set()
    for number in range(200):
        layout = turns.layout_of(number)
        with turns.linking():
            now[0] += link_seconds * (layout not in linked)
        linked.add(layout)
        now[0] += 0.1
    assert turns.of_rounds[:10] == [0, 1, 2, 3, 4, 5, 0, 1, 2, 3]
    assert fewest <= len(linked) <= most
