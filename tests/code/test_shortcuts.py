"""Each way of reading binaries faster gives what the plain way gives."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import optstat
from optstat.causes import focus
from optstat.cli.demo import CORPUS
from optstat.code import batches
from optstat.code.functions.names import BUILD_HASH, has_build_hash
from optstat.formats import code_modules
from optstat.model import cores

from support import cli, exact_tables, need, sh, write

PROGRAM = """
static const char *const names[] = {"%s", "two", "three"};
int counter;
static __attribute__((noinline)) int helper(int x) { return x * %d + counter; }
const char *name(int i) { return names[i]; }
const char *greeting(void) { return "%s"; }
int pick(int i, int x) {
  switch (i) { case 0: return helper(x); case 1: return x + 9; case 2: return x * x; case 3: return x >> 3;
               case 4: return helper(x + 1) - 4; case 5: return -x; }
  return 0;
}
"""


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_BYTES", 64)


def library(name, first="one", factor=77, greeting="hello", more=""):
    write("p.c", PROGRAM % (first, factor, greeting) + more)
    Path(name).parent.mkdir(exist_ok=True)
    sh(f"gcc -O2 -fPIC -shared p.c {CORPUS / 'script.c'} -o {name}")
    return name


def system_library(name, compiler="gcc"):
    return Path(sh(f"{compiler} -print-file-name={name}").strip())


@pytest.mark.parametrize("name", ["libc.so.6", "libgcc.a"])
def test_one_core_and_two_print_the_same(name):
    one, two = (cli("show", system_library(name), "--format=jsonl", "-j", jobs).raw for jobs in "12")
    assert one == two and one.count(b"code_hash") > 100


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
def test_objects_measured_together_get_what_each_gets_alone(compiler, monkeypatch):
    archive = system_library("libgcc.a", compiler)
    taken, together = [], code_modules.columns_together
    monkeypatch.setattr(
        code_modules, "columns_together", lambda files: taken.append(together(files)) or taken[-1]
    )
    fast = optstat.read(archive, jobs=1)
    assert sum(map(len, taken)) > 50
    monkeypatch.setattr(code_modules, "may_go_together", lambda data: False)
    plain = optstat.read(archive, jobs=1)
    assert fast.meta == plain.meta
    assert all(table.rows.equals(plain.tables[name].rows) for name, table in fast.tables.items())


def test_a_damaged_object_among_many_is_the_one_that_is_named():
    sh(f"gcc -O2 -c {CORPUS}/script.c {CORPUS}/pack.c {CORPUS}/table.c")
    Path("pack.o").write_bytes(Path("pack.o").read_bytes()[:-100])
    cli("show", ".").refuses("pack.o", "truncated")


@pytest.mark.parametrize(
    ("change", "changed"),
    [
        ({"factor": 79}, "helper"),
        ({"greeting": "hullo"}, "greeting"),
        ({"more": "int z(void) { return 1; }"}, "z"),
    ],
)
def test_a_second_file_that_is_nearly_the_first_is_read_as_if_alone(change, changed, small_batches):
    base, head = library("a/lib.so"), library("b/lib.so", **change)
    for path, folder in ((base, "base"), (head, "head")):
        optstat.read(path).save(folder)
    direct, stored = (
        cli("diff", *sides, "--format=json").json["comparisons"][0]
        for sides in ((base, head), ("base", "head"))
    )
    assert direct == stored
    assert changed in cli("diff", base, head).out


@pytest.mark.parametrize(
    "name", ["helper", "greeting", "pick", "z", "help", "counter", "code_bytes", "nothing"]
)
def test_explain_says_the_same_without_decoding_all(name, monkeypatch):
    sides = (
        library("a/lib.so"),
        library("b/lib.so", factor=1001, greeting="hullo", more="int z(void) { return 1; }"),
    )
    whole = cli("explain", *sides, name, "--format=json")
    monkeypatch.setattr(focus, "LEAST_BYTES", 0)
    found, of_one = [], focus.comparison_of_one
    monkeypatch.setattr(focus, "comparison_of_one", lambda *given: found.append(of_one(*given)) or found[-1])
    assert cli("explain", *sides, name, "--format=json") == whole
    assert (found[0] is not None) == (name in ("helper", "greeting", "pick", "help"))


def test_sizes_only_gives_the_same_sizes_and_claims_nothing_of_the_code():
    base, head = library("a/lib.so"), library("b/lib.so", factor=79)
    whole, sizes = exact_tables(optstat.read(base)), exact_tables(optstat.read(base, sizes_only=True))
    assert not {"inst_count", "code_hash"} & sizes["function"][0].keys()
    for table in ("function", "section", "variable", "module"):
        columns = sizes[table][0]
        assert sizes[table] == [{name: row[name] for name in columns} for row in whole[table]]
    text = " ".join(cli("diff", base, head, "--sizes-only").out.split())
    assert "No change in size. The code of" in text and "not compared: only sizes were read" in text
    assert "same code" not in text.lower()
    assert cli("diff", base, head, "--sizes-only", "--max-total=inst_count=0").status == 2


def test_the_library_works_without_a_main_guard_and_from_a_thread():
    script = write(
        "use.py",
        "import optstat, sys, threading\n"
        "def count(): print(optstat.read(sys.argv[1], jobs=2).table('function').height)\n"
        "count()\n"
        "threading.Thread(target=count).start()\n",
    )
    done = subprocess.run(
        [sys.executable, script, system_library("libc.so.6")], capture_output=True, text=True
    )
    first, second = done.stdout.split()
    assert (done.stderr, first) == ("", second) and int(first) > 1000


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_during_a_parallel_read_leaves_no_process(ending):
    need("gcc")
    compiler = sh("gcc -print-prog-name=cc1").strip()
    command = [sys.executable, "-m", "optstat", "show", compiler, "-j2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while not children.read_text():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(ending)  # The workers get none, so they must be ended by their parent.
        assert (process.stderr.read(), process.wait()) == (b"", 128 + ending)
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_a_terminal_shows_a_bar_for_long_work_only():
    def shown(silent_seconds):
        program = (
            "import time; from optstat.cli.output import waiting; from optstat.model.progress import report_progress\n"
            f"waiting._SILENT_SECONDS = {silent_seconds}\n"
            "with waiting.showing_long_work(): report_progress('decoding', 3, 8); input()\n"
        )
        ours, theirs = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
        with subprocess.Popen(
            [sys.executable, "-c", program], stdin=subprocess.PIPE, stderr=theirs, env=environment
        ) as process:
            text = b""
            while not silent_seconds and b"3/8" not in text:
                text += os.read(ours, 4096)
            process.communicate(b"\n")
        os.write(theirs, b"END")
        while not text.endswith(b"END"):
            text += os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        return text

    assert b"decoding" in (text := shown(0)) and b"\x1b[?25h" in text  # The cursor comes back.
    assert shown(600) == b"END"


def test_a_column_and_one_name_agree_on_which_symbols_hold_a_hash():
    legacy = "_ZN3foo3bar17h0123456789abcdefE"
    with_hash = [legacy, "_RNvC3foo3bar", "_ZN12_GLOBAL__N__1a1fEv", "foo::bar"]
    without = [f"{legacy}.cold", legacy.replace("17h", "17x"), "_ZN3foo3barEv", "a_R", ""]
    expected = [True] * len(with_hash) + [False] * len(without)
    assert list(map(has_build_hash, with_hash + without)) == expected
    assert pl.Series(with_hash + without).str.contains(BUILD_HASH).to_list() == expected


def test_a_worker_may_meet_an_object_both_in_an_archive_and_beside_it(monkeypatch):
    for folder, level in (("base", 1), ("head", 2)):
        sh(f"mkdir {folder} && cd {folder} && gcc -O{level} -c {CORPUS}/pack.c && ar rc lib.a pack.o")
    alone = cli("diff", "base", "head", "--format=json", "-j1").json
    parent, take_shares = os.getpid(), cores._take_shares
    monkeypatch.setattr(
        cores, "_take_shares", lambda *given: () if os.getpid() == parent else take_shares(*given)
    )
    monkeypatch.setattr(code_modules, "_BUNDLE_BYTES", 1)
    assert cli("diff", "base", "head", "--format=json", "-j2").json == alone
