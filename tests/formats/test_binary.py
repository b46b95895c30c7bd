import random
from pathlib import Path

import pytest

import optstat

from support import build, cli, functions, sh, write

SOURCE = 'int puts(const char *); int f(int x) { return x ? puts("hello") * 3 : 2; }'
TARGETS = ["x86_64-linux-gnu", "aarch64-linux-gnu", "arm64-apple-macos", "x86_64-pc-windows-msvc"]


@pytest.mark.parametrize(
    "archiver", ["ar qc", "ar qcT", "llvm-ar --format=bsd qc", "llvm-ar --format=darwin qc"]
)
def test_archives_of_every_form_are_read(archiver):
    members = [build("short.c", SOURCE), build("a_rather_long_member_name.c", "int g(void) { return 1; }")]
    sh(f"{archiver} lib.a {members[0]} {members[1]}")
    assert functions("lib.a") == functions(members[0]) | functions(members[1])


def test_a_folder_is_read_by_content_and_a_linked_copy_counts_once():
    build("tree/src/a.c", SOURCE)
    sh(f"ar qc tree/lib.a {build('b.c', 'int g(void) { return 1; }')}")
    Path("tree/link.a").symlink_to("lib.a")
    write("tree/manifest.json", '{"name": "some other tool"}')
    assert {name: row["module"] for name, row in functions("tree").items()} == {
        "f": "src/a.o",
        "g": "lib.a(b.o)",
    }


def test_bad_inputs_are_refused_by_name():
    cli("show", "nowhere.o").refuses("nowhere.o", "No such file")
    cli("show", write("empty.o", "")).refuses("empty.o", "empty")
    cli("show", write("notes.txt", "hello")).refuses("notes.txt", "unrecognised")
    cli("show", "notes.txt", "--from", "binary").refuses("notes.txt", "not an ELF")
    cli("show", "notes.txt", "--from", "nonsense").refuses("nonsense", "binary")
    cli("show", write("db.json", '[{"directory": "."}]')).refuses("optstat replay")
    cli("show", write("folder/readme", "text").parent).refuses("folder", "no object file")
    sh(f"ar qcT thin.a {build('gone.c', SOURCE)}")
    Path("gone.o").unlink()
    cli("show", "thin.a").refuses("thin.a", "gone.o")


@pytest.mark.parametrize("kind", [*TARGETS, "archive"])
def test_a_file_cut_anywhere_is_refused(kind):
    path = build("a.c", SOURCE, "gcc -O2" if kind == "archive" else f"clang -O2 -target {kind}")
    if kind == "archive":
        sh(f"ar rcs a.a {path} {build('b.c', 'int g(void) { return 1; }')}")
        path = Path("a.a")
    whole = path.read_bytes()
    for size in [*range(1, len(whole), 11), whole.find(b"b.o/ ") % len(whole)]:
        Path("cut").write_bytes(whole[:size])
        with pytest.raises(optstat.OptstatError, match=r"^cut"):
            optstat.read("cut")


@pytest.mark.parametrize("target", [*TARGETS, "linked"])
def test_damaged_bytes_give_a_run_or_an_error_and_never_a_crash(target):
    if target == "linked":
        sh(f"gcc -O2 -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro {write('a.c', SOURCE)} -o a.o")
    else:
        build("a.c", SOURCE, f"clang -O2 -target {target}")
    whole, chance, refused = Path("a.o").read_bytes(), random.Random(7), 0
    for _ in range(250):
        damaged = bytearray(whole)
        for _ in range(4):
            damaged[chance.randrange(len(whole))] = chance.choice([0, 255, 128, chance.randrange(256)])
        Path("damaged").write_bytes(damaged)
        try:
            optstat.read("damaged")
        except optstat.OptstatError:
            refused += 1
    assert 0 < refused < 250
