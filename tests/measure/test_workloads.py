import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from built_sides import GivenLayouts, bench, outcomes, samples, side, statuses, timed

import optstat
from optstat.measure.layouts.layout import Layout
from optstat.measure.running.once import invocation_of

from support import ROOT, cli, is_running, need, script, sh, wait_until, write

# This counts the runs of a script in its own tree, from 1.
COUNT = "echo >> count; n=$(wc -l < count); "
BURN = """
#include <stdlib.h>
#include <string.h>
#include <time.h>
char *volatile memory;
int main(int argc, char **argv) {
    size_t size = (size_t)atoi(argv[2]) << 20;
    memset(memory = malloc(size), 1, size);
    while (clock() < atoi(argv[1]) * (CLOCKS_PER_SEC / 1000)) {}
}
"""


@pytest.fixture(autouse=True)
def compiler():
    need("gcc")


@pytest.mark.parametrize(
    ("command", "argv", "variables"),
    [
        ("./lua -e 'x=1; print(\"$x\")' a.lua", ["./lua", "-e", 'x=1; print("$x")', "a.lua"], {}),
        ('N=4 MODE="a b" ./app --size=3', ["./app", "--size=3"], {"N": "4", "MODE": "a b"}),
        *(
            (text, None, {})
            for text in ("./a | ./b", "./a *.c", './a "$X"', "exit 3", "./a ~", "./a '", "X=1")
        ),
    ],
)
def test_only_a_plain_command_goes_without_a_shell(command, argv, variables):
    invocation = invocation_of(command)
    assert (
        invocation.argv[:3] == (argv or ["/bin/sh", "-c", command])[:3] and invocation.variables == variables
    )


def test_figures_cover_all_children_and_nothing_of_optstat():
    write("burn.c", BURN)
    sh("gcc burn.c -o burn")
    write("tiny.c", "void _exit(int); void _start(void) { _exit(0); }")
    sh("gcc tiny.c -static -nostartfiles -o tiny")
    burn = Path("burn").absolute()
    (run,) = timed(
        [side("a")],
        rounds=1,
        small=f"{burn} 0 0",
        tiny=str(Path("tiny").absolute()),
        large=f"{burn} 0 64",
        children=f"{burn} 40 0 & {burn} 40 0; wait",
        orphan=f"( ({burn} 80 0; echo) & ) | cat",
        asleep="sleep 0.2",
    )
    assert samples(run, "run_cpu_ns", "children")[0] >= 80e6 <= samples(run, "run_cpu_ns", "orphan")[0]
    assert samples(run, "run_cpu_ns", "asleep")[0] < 100e6 < 200e6 <= samples(run, "run_wall_ns", "asleep")[0]
    assert 64 << 20 <= samples(run, "peak_rss_bytes", "large")[0] < 68 << 20
    assert samples(run, "peak_rss_bytes", "small").get(0, 0) < 3 << 20  # Any Python has over twice that.
    assert samples(run, "run_cpu_ns", "tiny") and not samples(run, "peak_rss_bytes", "tiny")
    assert "too small" in run.meta["absent"]["peak_rss_bytes"]


def test_rounds_are_whole_and_shuffled_and_follow_a_warm_up():
    log = Path("log").absolute()
    runs = timed([side(name, app=f"printf {name} >> {log}") for name in "ab"], rounds=40, w="./app")
    text = log.read_text()
    assert len(text) == 82 and {text[at : at + 2] for at in range(2, 82, 2)} == {"ab", "ba"}
    assert all(list(samples(run, "run_cpu_ns", "w")) == list(range(40)) for run in runs)


def test_a_clear_difference_stops_at_the_first_look():
    line = 'echo "BenchmarkX 1 $(({} + n % 3)) ns/op"'
    sides = [side("a", app=COUNT + line.format(1000)), side("b", app=COUNT + line.format(2000))]
    assert len(samples(timed(sides, bench("./app"), rounds=None)[1], "ns/op", "BenchmarkX")) == 10


def test_other_output_or_status_is_wrong_between_systems_and_a_warning_between_revisions():
    flood = "head -c 3000000 /dev/zero; echo; echo "
    sides = [
        side(
            "a", text="echo one; echo 42", code="exit 0", late=flood + "x", short="echo 1; echo 2", same="cat"
        ),
        side("b", text="echo one; echo 41", code="exit 3", late=flood + "y", short="echo 1", same="cat"),
    ]
    commands = {name: f"./{name}" for name in ("text", "code", "late", "short", "same")}
    base, head = timed(sides, **commands)
    assert set(statuses(base).values()) == {"ok"}
    assert outcomes(head) == {
        "text": ("wrong_result", "its output differs at line 2: '41', where a has '42'"),
        "code": ("wrong_result", "exit status 3, where a has 0"),
        "late": ("wrong_result", "its output differs at byte 3,000,002: 'y', where a has 'x'"),
        "short": ("wrong_result", "its output differs at line 2: nothing more, where a has '2'"),
        "same": ("ok", None),
    }
    assert not samples(head, "run_cpu_ns", "text")
    head = timed(sides, are_revisions=True, **commands)[1]
    assert set(statuses(head).values()) == {"ok"} and len(samples(head, "run_cpu_ns", "code")) == 2
    assert [text.split(":")[0] for text in head.warnings] == ["text", "code", "late", "short"]


def test_output_that_varies_in_the_base_is_not_compared_and_in_the_head_is_wrong():
    rarely = COUNT + "[ $n -lt 4 ] && echo early || echo late"
    base, head = timed([side("a", app=rarely), side("b", app="echo other")], w="./app")
    assert statuses(head) == {"w": "ok"} and len(samples(head, "run_cpu_ns", "w")) == 2
    assert "varies from run to run" in base.warnings[0]
    head = timed([side("c", app="echo early"), side("d", app=rarely)], rounds=4, w="./app")[1]
    assert outcomes(head)["w"] == (
        "wrong_result",
        "in some runs, its output differs at line 1: 'late', where c has 'early'",
    )


def test_what_is_the_same_on_all_sides_may_still_be_a_failure():
    scripts = {"crash": "kill -SEGV $$", "flaky": COUNT + "[ $n != 3 ]", "careless": "./nothing; true"}
    runs = timed(
        [side("a", **scripts), side("b", **scripts)],
        missing="./nothing",
        unknown="no-such-command",
        hidden="./nothing | cat",
        careless="./careless",
        crash="./crash",
        piped="./crash | cat",
        complains="cat nothing",
        flaky="./flaky",
        answers="grep -q absent crash",
        group="trap '' TERM; kill 0",
    )
    for run in runs:
        assert [name for name, status in statuses(run).items() if status != "failed"] == ["answers", "group"]
        assert "signal 11" in outcomes(run)["crash"][1] and "round 2" in outcomes(run)["flaky"][1]
        assert "answers: ends with exit status 1, and was measured all the same" in run.warnings


def test_a_gate_with_only_failed_workloads_says_why_they_failed():
    for run in timed([side("a"), side("b")], w="cat nothing"):
        run.save(run.name)
    result = cli("diff", "a", "b", "--max-each", "run_cpu_ns=5%")
    assert result.status == 2 and "w: failed under b: exit status 1; cat: nothing" in result.err


def test_a_hang_a_flood_and_a_daemon_leave_no_process():
    daemon = "setsid sh -c 'echo $$ >> {0}; exec sleep 100' & until [ -s {0} ]; do sleep 0.01; done; "
    first, second = write("first", "").absolute(), write("second", "").absolute()
    sides = [side("a", ends=daemon.format(first), hangs=daemon.format(second) + "exec yes")]
    assert statuses(timed(sides, timeout=1.5, w="./hangs")[0]) == {"w": "timeout"}
    (run,) = timed(sides, w="./ends")
    assert statuses(run) == {"w": "ok"} and "were then killed" in run.warnings[0]
    assert not any(is_running(pid) for file in (first, second) for pid in file.read_text().split())


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_optstat(blow):
    pid = Path("pid").absolute()
    body = f"setsid sh -c 'echo $$ > {pid}; exec sleep 100' & sleep 100"
    code = f"from built_sides import *; timed([side('a', app={body!r})], w='./app')"
    prelude = f"import sys, signal; sys.path.append({str(ROOT / 'tests')!r}); "
    prelude += "signal.signal(signal.SIGINT, signal.default_int_handler); "
    process = subprocess.Popen([sys.executable, "-c", prelude + code], stderr=subprocess.DEVNULL)
    wait_until(lambda: pid.exists() and pid.read_text())
    process.send_signal(blow)
    process.wait(timeout=60)
    wait_until(lambda: not is_running(int(pid.read_text())))


@pytest.mark.parametrize(
    ("body", "reason"), [("echo 2", "prints something else"), ("exit 9", "exit status 9")]
)
def test_a_layout_that_misbehaves_is_rejected_and_its_round_is_taken_again(body, reason):
    sides = [side(name, app="echo 1") for name in "ab"]
    bad = Layout(1, {"app": Path(script("bad", body)).absolute()})
    layouts = GivenLayouts({1: {"b": bad}}, dict.fromkeys("ab", Layout()))
    runs = timed(sides, rounds=3, layouts=layouts, w="./app")
    assert [(name, reason in text) for name, text in layouts.rejected] == [("b", True)]
    assert all(list(samples(run, "run_cpu_ns", "w")) == [0, 1, 2] and not run.warnings for run in runs)


def test_an_environment_that_misbehaves_is_rejected_without_the_files():
    body = 'echo "$PADDING"'
    padded = Layout(1, {"app": Path(script("other", body)).absolute()}, {"PADDING": "x"})
    layouts = GivenLayouts({0: {"a": padded}}, {"a": Layout()})
    timed([side("a", app=body)], layouts=layouts, w="./app")
    assert layouts.rejected_layouts == [Layout(1, {}, {"PADDING": "x"})]


def test_a_rare_crash_is_not_blamed_on_the_layout():
    sides = [side("a", app="true"), side("b", app=COUNT + "[ $n != 3 ] || kill -SEGV $$")]
    layouts = GivenLayouts({}, dict.fromkeys("ab", Layout(1, variables={"PADDING": "x"})))
    assert statuses(timed(sides, rounds=3, layouts=layouts, w="./app")[1]) == {"w": "failed"}
    assert not layouts.rejected


def google(*entries):
    return f"cat <<E\nmake: starting\n{json.dumps({'benchmarks': entries})}\nE".replace('"$n"', "$n")


def test_each_process_gives_each_row_one_sample():
    repeated = [{"name": "BM_a", "real_time": time, "time_unit": "us"} for time in (0.5, "$n", 900)]
    broken = {"name": "BM_b", "error_occurred": True, "error_message": "no input"}
    report = '{"table": "benchmark", "key": {"name": "own"}, "values": {"spills": \'$n\', "trips": [4, 16]}}'
    scripts = {
        "google": COUNT + google(*repeated, broken),
        "reports": f"n=$(wc -l < count); echo noise; echo '{report}' >> $OPTSTAT_REPORT",
        "table": "echo name,cells; echo grid,7",
    }
    run = timed([side("a", **scripts)], *(bench(f"./{name}", name) for name in scripts), rounds=3, w="true")[
        0
    ]
    assert samples(run, "real_time", "BM_a") == {0: 2000, 1: 3000, 2: 4000}
    assert samples(run, "spills", "own") == {0: 2, 1: 3, 2: 4} and run.registry["spills"].noisy
    assert samples(run, "cells", "grid") == {0: 7, 1: 7, 2: 7} and not run.registry["cells"].noisy
    assert outcomes(run)["BM_b"] == ("failed", "no input") and "one_process" not in run.meta
    run.save("stored")
    assert optstat.read("stored").table("benchmark").equals(run.table("benchmark"))


def test_a_number_that_is_fixed_tells_rows_apart_and_one_that_varies_is_measured():
    sweep = COUNT + "echo name,ms,size,bytes; for i in 1 2 3; do echo k,$n$i,8,1; echo k,${n}0$i,16,2; done"
    (run,) = timed([side("a", app=sweep)], bench("./app"), rounds=1)
    assert run.table("benchmark").select("size", "ms", "bytes").rows() == [("8", 32, 1), ("16", 302, 2)]
    (run,) = timed([side("b", app="echo name,cells; echo k,1; echo k,2; echo k,9")], bench("./app"), rounds=1)
    assert samples(run, "cells", "k") == {0: 2} and not run.warnings


def test_a_table_that_declares_no_noise_is_still_measured_until_it_settles():
    line = COUNT + "echo name,ms; echo k,$((n > 12 ? {0} : {0} + n % 2 * 300))"
    sides = [side("a", app=line.format(1000)), side("b", app=line.format(1300).replace("% 2 *", "% 2 * -"))]
    assert len(samples(timed(sides, bench("./app"), rounds=None)[1], "ms", "k")) > 10


def test_a_file_that_was_not_copied_is_named():
    for name in ("data/in.txt", "words", "app"):
        write(f"project/{name}", "")
    (run,) = timed([side("a", app="cat data/in.txt")], said="./app", given="wc < ./words", fine="echo words")
    hints = [text.partition(", but")[0] for text in run.warnings if "git ignores" in text]
    assert hints == ["said: the project has data/in.txt", "given: the project has words"]


def test_a_workload_that_builds_the_program_again_gets_a_warning():
    built = replace(side("a", app="true", other="true"), artifacts=("app", "other"))
    (run,) = timed([built], w="touch -t 200001010000 app && ./app")
    assert [text.partition(" anew")[0] for text in run.warnings] == ["a workload wrote app"]


@pytest.mark.parametrize(("first_removal", "status"), [(1, "failed"), (2, "ok")])
def test_a_workload_may_remove_its_program(first_removal, status):
    body = COUNT + f"[ $n -lt {first_removal} ] || rm app"
    layouts = GivenLayouts({}, {"a": Layout(1, {"app": Path(script("other", body)).absolute()})})
    (run,) = timed([side("a", app=body)], rounds=3, layouts=layouts, w="./app")
    assert statuses(run) == {"w": status}


def test_rows_of_two_programs_are_kept_apart():
    sides = [
        side("a", x="echo BenchmarkA 1 5 ns/op; echo BenchmarkB 1 6 ns/op", y="echo BenchmarkA 1 7 ns/op")
    ]
    (run,) = timed(sides, bench("./x", "x"), bench("./y", "y"), rounds=1)
    assert dict(run.table("benchmark").select("name", "ns/op").rows()) == {
        "BenchmarkA [x]": 5,
        "BenchmarkB": 6,
        "BenchmarkA [y]": 7,
    }
    assert "several commands give BenchmarkA" in run.warnings[0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("kill -SEGV $$", ["failed", "failed"]),
        ("echo Hello.", ["failed", "failed"]),
        ("echo BenchmarkA 1 5 ns/op; printf 'BenchmarkB \\tpanic: boom\\n'; exit 2", ["ok", "failed"]),
        ("echo '--- FAIL: BenchmarkA'; exit 1", ["failed", "failed"]),
        (
            COUNT
            + "echo BenchmarkA 1 5 ns/op; [ $n = 2 ] && echo '--- FAIL: BenchmarkB' || echo BenchmarkB 1 6 ns/op",
            ["ok", "failed"],
        ),
    ],
)
def test_rows_that_the_head_did_not_give_have_failed(body, expected):
    sides = [side("a", app="echo BenchmarkA 1 5 ns/op; echo BenchmarkB 1 6 ns/op"), side("b", app=body)]
    assert statuses(timed(sides, bench("./app"))[1]) == dict(
        zip(["BenchmarkA", "BenchmarkB"], expected, strict=True)
    )


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        (
            "echo ------; echo 'Benchmark   Time    CPU   Iterations'; echo 'BM_a  1 ns  1 ns  9'",
            "--benchmark_format=json",
        ),
        ("true", "printed nothing"),
        ("echo Hello.", "starts with 'Hello.'"),
        ('echo \'{"benchmarks": [{"name": \'', "its output"),
    ],
)
def test_results_of_the_base_that_cannot_be_read_are_an_error(body, phrase):
    with pytest.raises(optstat.OptstatError, match=rf"--bench '\./app', on a: .*{phrase}"):
        timed([side("a", app=body)], bench("./app"))
