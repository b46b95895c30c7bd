"""The commands and the Python of the manual run, and print what it shows.

The commands of `sh` blocks show how a command is spelled, and run on small files of the names that they use.
Those of `console` blocks run on the files in examples/, and their output is compared; see transcripts.py.
"""

import json
import os
import platform
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from manual_inputs import PROPS, RECORDINGS, SOURCE, benchmark_project, kernels, releases, runs
from support import ROOT, Result, cli, need, script, sh, write
from transcripts import VARIES, Transcript, transcripts

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


def blocks(page, language):
    return re.findall(rf"(?ms)^```(?:{language})\n(.*?)^```", page.read_text())


def commands(page):
    """Return the commands of the page's `sh` blocks. A loop is one command."""
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    return [each for each in re.findall(r"(?ms)^for .*?^done$|^[^\n]+", script) if not is_run_elsewhere(each)]


def is_run_elsewhere(command):
    """Return whether a command belongs to those that install optstat, test it or run its benchmarks."""
    return bool(re.match(r"make (demo|test)\b|export PATH=|CORPUS=.* make bench$", command))


def arguments(line):
    """Return the arguments that a shell would give to optstat."""
    expanding = 'optstat() { printf "%s\\0" "$@"; }; ' + re.sub(r" > \S+", "", line)
    return subprocess.run(["bash", "-c", expanding], capture_output=True, text=True).stdout.split("\0")[:-1]


@pytest.fixture(autouse=True)
def project():
    need("gcc", "clang")
    write("src/a.c", SOURCE)
    for folder in (".", "build"):
        write(
            f"{folder}/compile_commands.json",
            f'[{{"directory": "{Path.cwd()}", "file": "src/a.c", "command": "cc -c src/a.c"}}]',
        )


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_run(page, checkout):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    made = set()
    with ExitStack() as stack:
        for line in commands(page):
            line = line.replace("8786", port).replace("/opt/rocm/share/rocprofiler-sdk/", "")
            line = line.replace("$HOME", f"{Path.cwd()}-home")
            if line.startswith("dask"):
                process = stack.enter_context(
                    subprocess.Popen(
                        [sys.executable, "-m", *shlex.split(line)[:-1]], stderr=subprocess.DEVNULL
                    )
                )
                stack.callback(process.terminate)
                continue
            for pattern, make in PROPS.items():
                if pattern not in made and re.search(pattern, line):
                    made.add(pattern), make()
            if not line.startswith("optstat "):
                run_in_shell(line)
                continue
            words = arguments(line)
            if words[0] in ("replay", "versus", "build"):
                shutil.rmtree("optstat-runs", ignore_errors=True)  # each example stands alone
            if words[:2] == ["versus", "--with"]:  # test_versus.py runs the whole suite
                kernels(), words.insert(1, "kernels")
            if words[0] == "build" or words[-2:] == ["app", "--bisect"]:  # Timing would take a minute.
                words.append("--budget=1")
            result = cli(*words, *["--rounds=2"] * (words[0] == "versus"))
            assert result.status in ((0, 1) if "--max-" in line else (0,)) and result.out, (line, result.err)


def run_in_shell(command, **environment):
    """Run a command of the manual that is not optstat's, and return what it prints."""
    if "x86-64-v3" in command and platform.machine() != "x86_64":
        pytest.skip("the manual compiles this model for x86-64")
    done = subprocess.run(
        ["bash", "-ec", command], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, (command, done.stderr)
    return done.stdout


def test_ci_runs_the_commands_that_install_and_test():
    found = [
        (page.name, line.partition("  #")[0].strip())
        for page in PAGES
        for line in "".join(blocks(page, "sh")).splitlines()
        if is_run_elsewhere(line) and "make bench" not in line
    ]
    installing = ["make demo", 'export PATH="$PWD/.venv/bin:$PATH"']
    assert found == [
        ("README.md", "make demo"),
        ("README.md", "make test"),
        *(("tutorial.md", each) for each in installing),
    ]
    assert "docs/tutorial.md" in (ROOT / ".ci/release").read_text()
    assert "\nmake test\n" in (ROOT / ".ci/run").read_text()


def test_the_command_of_the_benchmarks_writes_the_results():
    need("make")
    (command,) = blocks(ROOT / "docs/benchmarks.md", "sh")
    shutil.copytree(ROOT / "benchmarks", "benchmarks"), write("benchmarks/results.md", "")
    for name in ("Makefile", "pyproject.toml", "tests"):
        Path(name).symlink_to(ROOT / name)
    script(".venv/bin/python", f'exec {shlex.quote(sys.executable)} "$@"'), write(".venv/.installed-dev", "")
    run_in_shell(command, ONLY="small_diff")  # All of them take an hour.
    assert re.search(r"## small_diff\n\n(\|.*\n){3}", Path("benchmarks/results.md").read_text())


def is_about_the_tutorial(transcript):
    return bool(re.search(r"\./blur |optstat-runs/(main|[0-9a-f]{12})", transcript.command))


def own_transcripts(page):
    """Return the page's Transcripts, but for those that need the Runs of the tutorial."""
    return [each for each in transcripts(page.read_text()) if not is_about_the_tutorial(each)]


@pytest.fixture
def checkout(monkeypatch):
    """Stand where a reader does: beside examples/, with this Python first on the PATH."""
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def result_of(command):
    """Run a transcript's command."""
    for pattern, provide in RECORDINGS.items():
        if re.search(pattern, command):
            provide()
    if folder := re.fullmatch(r"cd (\S+)", command):
        os.chdir(os.path.expanduser(folder[1]))
        return Result(0, "", "", b"")
    if not command.startswith("optstat "):
        if "/" not in (program := command.split()[0]):
            need(program)
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr, b"")
    words = arguments(command)
    # A busy machine would fit fewer rounds into the budget, and an idle one more than the verdicts need.
    result = cli(*words, *["--rounds=10"] * (words[0] == "versus" or "--run" in words))
    assert result.out, (command, result.err)
    return result


def check(transcript, result):
    """Assert that a result is as the manual says, and return whether its output could be compared."""
    fails_the_gate = bool(re.search(r"(?m)^Gate failed", result.out))
    assert result.status == fails_the_gate, (transcript.command, result.err)
    if not transcript.can_be_compared():
        return False
    assert transcript.is_excerpt_of(result.out, result.err), "\n".join(
        [f"$ {transcript.command}", *transcript.shown, "But it prints:", result.err + result.out]
    )
    return True


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL and own_transcripts(page)], ids=lambda page: page.name
)
def test_the_output_is_as_shown(page, checkout):
    compared = [check(each, result_of(each.command)) for each in own_transcripts(page)]
    if not all(compared):
        pytest.skip(
            "the commands ran, but the manual shows the output of Debian's gcc 12 and LLVM 14 on x86-64"
        )


def test_the_tutorial_finds_the_commit_and_the_flag(checkout):
    """Follow the tutorial. Other pages quote its commands or go on from its Runs, and are checked with it."""
    need("git", "make")
    steps = transcripts(TUTORIAL.read_text())
    quotations = (each for page in PAGES if page != TUTORIAL for each in transcripts(page.read_text()))
    results = {}
    for each in [*steps, *filter(is_about_the_tutorial, quotations)]:
        if each.command not in results:
            results[each.command] = result_of(each.command)
        assert check(each, results[each.command])
    printed = "".join(result.out for result in results.values())
    assert re.search(r"First commit that fails the gate: \w+ Harden the build", printed)
    assert "comes from -ftrapv in filter.c" in printed


REPORT = "a → b\nfib regressed (+4.2%) at 9cdd90f.\n\n  name     base  head\n  fib   1.20 ms   7 s\n"


@pytest.mark.parametrize(
    ("comment", "shown", "fits"),
    [
        ("", REPORT, True),
        ("", "a → b\n...\n  fib   1.20 ms   7 s", True),
        ("", "...\nfib regressed ...\n  name     base  head\n...", True),
        ("", "a → b", False),
        ("", "a → b\n\n...", False),
        ("", "...\n  fib   1.21 ms   7 s", False),
        ("", "...\nregressed ...", False),
        ("", "...\n  name     base  head\n...\nfib regressed ...", False),
        ("", "warning: noisy", True),
        ("", "warning: quiet", False),
        (VARIES, "a → b\nfib regressed (-1,000%)\nat 9cdd90f.\n...\n fib 980 µs 3.1 ms", True),
        (VARIES, "a → b\nfib improved (+4.2%) ...", False),
        (VARIES, "a → b\nfib regressed (+4.2%) at 8cdd90f.\n...", False),
        (VARIES, "...\n  fib   1.20 ms", False),
    ],
)
def test_only_a_true_excerpt_passes(comment, shown, fits):
    transcript = Transcript("optstat", comment, tuple(shown.splitlines()))
    assert transcript.is_excerpt_of(REPORT, "warning: noisy\n") == fits


def test_every_block_is_of_a_kind_that_is_checked():
    found = [
        (language, page.name)
        for page in PAGES
        for language, _ in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
        if language not in ("sh", "console", "python")
    ]
    drawings = [("text", "architecture.md"), ("text", "store.md")]
    # Those below have a test each. test_measured_sizes.py runs the workflow that gates size.
    others = [("yaml", "derive.md"), ("toml", "gate.md"), ("yaml", "gate.md"), ("yaml", "gate.md")]
    others += [("json", "protocol.md"), ("sql", "store.md"), ("c", "versus.md")]
    assert sorted(found) == sorted(drawings + others)


def block_of(page, language, place=0):
    return blocks(ROOT / "docs" / page, language)[place]


def test_the_definitions_are_computed():
    sh("gcc -O2 -c src/a.c"), write("defs.yaml", block_of("derive.md", "yaml"))
    rows = cli("derive", "a.o", "--defs=defs.yaml", "--table=function", "--format=jsonl").lines
    plain = cli("show", "a.o", "--table=function", "--format=jsonl").lines
    assert [row["density"] for row in rows] == [row["code_bytes"] / row["inst_count"] for row in plain] != []


def test_the_rules_of_the_gate_apply():
    def results(name, allocations):
        entry = {"name": "BM_parse", "real_time": 5, "allocs_per_iter": allocations, "max_bytes_used": 9}
        return write(name, json.dumps({"benchmarks": [entry]}))

    write("rules.toml", block_of("gate.md", "toml"))
    result = cli("diff", results("a.json", 1), results("b.json", 2), "--config=rules.toml", "--format=json")
    assert result.status == 1
    assert "allocs_per_iter" in [failure["metric"] for failure in json.loads(result.out)["gate"]["failures"]]


def test_the_workflow_for_benchmarks_writes_its_report(checkout):
    need("cmake", "git")
    (step,) = [
        each
        for each in yaml.safe_load(block_of("gate.md", "yaml", 1))["jobs"]["benchmarks"]["steps"]
        if "BASE" in each.get("env", ())
    ]
    benchmark_project(), write("CMakeLists.txt", "project(b C)\nadd_executable(bench bench.c)\n")
    sh("git add CMakeLists.txt && git -c user.name=a -c user.email=a@b commit -m CMake")
    run_in_shell(
        step["run"].replace("--budget 300", "--budget 1"), BASE="main", GITHUB_STEP_SUMMARY="summary.md"
    )
    assert "Gate passed" in Path("summary.md").read_text()


def test_the_report_of_the_protocol_is_read():
    rows = cli("show", write("report.jsonl", block_of("protocol.md", "json")), "--format=jsonl").lines
    assert {row["name"] for row in rows} == {"parse", "saxpy", "gemm"}


def test_duckdb_answers_the_query():
    import duckdb

    runs()
    assert {name for name, _ in duckdb.sql(block_of("store.md", "sql")).fetchall()} == {
        "parse",
        "image_blend",
    }


def test_the_kernel_is_that_of_the_examples():
    assert block_of("versus.md", "c") == (ROOT / "examples/kernels/saxpy.c").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_inside_sentences_have_flags_that_exist(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    for command, rest in re.findall(r"`optstat ([a-z]+)\b([^`]*)`", prose):
        flags = re.findall(r"(?<!\S)--[a-z-]+", re.sub(r"'[^']*'", "", rest))
        usage = cli(command, "--help")
        assert usage.status == 0 and set(flags) <= set(re.findall(r"--[a-z-]+", usage.out)), (command, flags)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_runs(page):
    if "revisions=" in page.read_text():
        releases()
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(blocks(page, "python"))], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_reference_of_commands_is_current():
    assert sh(f"{sys.executable} {ROOT}/docs/make_commands.py") == (ROOT / "docs/commands.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert target.exists() and (
            not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
        ), (file, anchor)
