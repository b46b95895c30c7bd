"""Standard input, pipes, and names that are not UTF-8."""

import json
import os
import subprocess
import sys

import optstat

from samples import write_sample
from support import build, cli, write


def shell(command):
    script = f'optstat() {{ "{sys.executable}" -m optstat "$@"; }}; {command}'
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True)


def test_standard_input_is_compared_with_a_pipe_under_their_own_names():
    write("a", "name,time\nk,1\n")
    done = shell("gzip < a | optstat diff - <(sed s/1/3/ a) --format json")
    (comparison,) = json.loads(done.stdout)["comparisons"]
    assert (comparison["base"], comparison["rows"][0]["ratio"]) == ("stdin", 3)
    assert comparison["head"].startswith("/dev/fd/")


def test_a_piped_binary_is_explained():
    old, new = build("a.c", "int f(int x) { return x; }"), build("b.c", "int f(int x) { return x * x + 9; }")
    assert "imul" in shell(f"optstat explain - <(cat {new}) f < {old}").stdout


def test_an_error_names_standard_input_and_not_its_copy():
    done = shell("printf 'name,t\\na,1\\nb,2,3\\n' | optstat show -")
    assert (done.returncode, done.stderr[:31]) == (2, "error: stdin:3: has 3 fields an")
    cli("diff", "-", "-").refuses("only once")


def test_a_run_opens_under_a_folder_name_that_is_not_utf8():
    folder = os.fsdecode(b"r\xe9sultats")
    os.mkdir(folder)
    for format in ("csv", "superpmi"):
        run = optstat.read(write_sample(format, f"{folder}/{format}", count=60_000 if format == "csv" else 3))
        run.save(f"{folder}/{format}.run")
        (name,) = run.tables
        assert optstat.read(f"{folder}/{format}.run").table(name).equals(run.table(name))


def test_ir_with_bare_carriage_returns_has_its_functions():
    write("a.ll", "; ModuleID = 'a'\rdefine i32 @f(i32 %x) {\r  ret i32 %x\r}\r")
    assert optstat.read("a.ll").table("function")["name"].to_list() == ["f"]


def test_a_control_character_in_a_unit_stays_out_of_a_page():
    for value in (1, 2):
        lines = (
            {"declare": "m", "unit": "u\x1b[5m\\"},
            {"table": "t", "key": {"name": "a"}, "values": {"m": value}},
        )
        write(f"{value}.jsonl", "\n".join(map(json.dumps, lines)))
    page = cli("history", "1.jsonl", "2.jsonl", "--format=html").out
    assert "<svg" in page
    assert "\x1b" not in page
