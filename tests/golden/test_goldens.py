"""The whole output of each command, for people and for programs. `make goldens` renews the expected files."""

import os
import platform
import re
import shlex
from pathlib import Path

import pytest

from golden import inputs
from support import cli, lacking, need

EXPECTED = Path(__file__).with_name("expected")
FORMATS = ("text", "markdown", "json")
SYSTEMS = "--with 'base=gcc -O2' --with 'head=gcc -O2 -DHEAD'"
CASES = {
    "show_objects": (inputs.objects, "show base"),
    "show_benchmarks": (inputs.benchmarks, "show base.json"),
    "show_protocol": (inputs.protocol, "show head.jsonl"),
    "show_counters": (inputs.counters, "show base_counters.csv"),
    "diff_objects": (inputs.objects, "diff base head"),
    "diff_by_module": (inputs.objects, "diff base head --by module --metric code_bytes"),
    "diff_why": (inputs.objects, "diff base head --why --metric code_bytes"),
    "diff_gate_size": (inputs.objects, "diff base head --metric code_bytes --max-each code_bytes=5%"),
    "diff_benchmarks": (inputs.benchmarks, "diff base.json head.json"),
    "diff_gate_time": (
        inputs.benchmarks,
        "diff base.json head.json --max-each real_time=5% --max-total cpu_time=50%",
    ),
    "diff_pooled": (
        inputs.benchmarks,
        "diff base.json base2.json vs head.json head2.json --metric real_time",
    ),
    "diff_rank": (inputs.benchmarks, "diff base.json head.json head2.json --rank"),
    "diff_lit": (inputs.lit, "diff base.lit head.lit"),
    "diff_protocol": (inputs.protocol, "diff base.jsonl head.jsonl --max-total spills=10%"),
    "diff_counters": (inputs.counters, "diff base_counters.csv head_counters.csv"),
    "diff_profiles": (inputs.profiles, "diff base.ireeprof head.ireeprof"),
    "diff_passes": (inputs.passes, "diff base_timing.json head_timing.json"),
    "explain_function": (inputs.objects, "explain base head parse"),
    "explain_module": (inputs.objects, "explain base head parser.o"),
    "explain_metric": (inputs.protocol, "explain base.jsonl head.jsonl moves -e moves=spills+reloads"),
    "explain_dispatch": (inputs.profiles, "explain base.ireeprof head.ireeprof matmul"),
    "ops": (inputs.objects, "ops head"),
    "ops_by_mnemonic": (inputs.objects, "ops head --by mnemonic"),
    "profile": (inputs.profiles, "profile head.ireeprof"),
    "derive": (inputs.protocol, "derive base.jsonl -e share=spills/reloads"),
    "derive_tree": (inputs.protocol, "derive base.jsonl -e share=spills/(1+reloads) --tree share"),
    "history": (inputs.series, "history " + " ".join(f"day{day}.json" for day in range(10))),
    "metrics": (inputs.protocol, "metrics base.jsonl"),
    "replay": (inputs.objects, f"replay code {SYSTEMS} --no-cache --metric code_bytes,inst_count"),
    "versus": (inputs.objects, f"versus code/kernel.c {SYSTEMS} --rounds 1 --metric benchmark.code_bytes"),
    "build": (
        inputs.objects,
        f"build code {SYSTEMS} --command '$CC -c *.c' --artifact '*.o' --metric code_bytes,inst_count",
    ),
    "demo": (None, "demo --top 0"),
}


def without_what_varies(text):
    """Replace what depends on the machine, and round floats to the digits that every CPU agrees on."""
    text = text.replace(os.getcwd(), "WORK")
    text = re.sub(r"(gcc -O2(?: -DHEAD)?); gcc [^|\n]*[^|\s]", r"\1; VERSION", text)
    text = re.sub(r', "(instructions|cycles)": "[^"]*"|\n+ *instructions, cycles: .*', "", text)
    return re.sub(r"\d+\.\d{9,}(e-?\d+)?", lambda number: f"{float(number[0]):.8g}", text)


def outline(text, format):
    """Reduce the demo's output, whose figures are the compiler's, to its fixed words or its JSON fields."""
    if format == "json":
        return "\n".join(dict.fromkeys(re.findall(r'"(\w+)":', text))) + "\n"
    # What follows this heading depends on the clock; tests/cli/test_app.py looks at it.
    text = re.sub(r"(?s)(A whole program).*?\n\n(?=Open )", r"\1\n", text)
    without_metrics = (line for line in text.splitlines() if not re.match(r"[| ]+\w+_|\s*unchanged:", line))
    starts = (re.match(r"[^\d]*", line)[0].rstrip(" +-|*") for line in without_metrics)
    return "\n".join(dict.fromkeys(" ".join(start.split()) for start in starts)) + "\n"


def transcript(command, format):
    result = cli(*shlex.split(command), "--format", format)
    out = outline(result.out, format) if command.startswith("demo") else result.out
    errors = "".join(f"(stderr) {line}\n" for line in result.err.splitlines())
    return without_what_varies(
        f"$ optstat {command} --format {format}\n{out}{errors}(exit {result.status})\n"
    )


@pytest.mark.parametrize("case", CASES)
def test_the_whole_output_is_the_expected_one(case):
    write_inputs, command = CASES[case]
    if write_inputs in (inputs.objects, None):
        need("gcc")
        if platform.machine() != "x86_64":
            lacking("an x86-64 machine")
    if write_inputs:
        write_inputs()
    actual, expected = "\n".join(transcript(command, format) for format in FORMATS), EXPECTED / f"{case}.txt"
    if os.environ.get("OPTSTAT_RENEW_GOLDENS"):
        expected.write_text(actual, encoding="utf-8")
    assert actual == expected.read_text(encoding="utf-8")


def test_every_command_has_a_golden_and_every_golden_a_case():
    commands = re.findall(r"(?m)^  (\w+)  ", cli("--help").out.partition("Commands:")[2])
    assert {command.split()[0] for _, command in CASES.values()} == set(commands)
    assert {file.stem for file in EXPECTED.iterdir()} == set(CASES)
