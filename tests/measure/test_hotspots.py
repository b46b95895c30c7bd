"""Profile programs whose time, by their own clock, goes to known functions."""

import re
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from optstat.measure.layouts.layout import Layout
from optstat.measure.project.sides import Link, Side, Tree
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.profiling import profile_workloads
from optstat.measure.runtime.building import Runtime
from optstat.model.building import TableBuilder
from optstat.model.run import standard_run

from support import need, script, sh, write

# SPIN(f) defines f(ms), which uses that much of its thread's CPU time, however busy the machine is.
SPIN = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
static double used(void) { struct timespec t; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t); return t.tv_sec * 1e3 + t.tv_nsec / 1e6; }
#define SPIN(f) __attribute__((noipa)) void *f(void *ms) { \
  for (double end = used() + (long)ms; used() < end;) for (volatile int i = 0; i < 1000000; i++); return 0; }
#define MS(n) ((void *)n)
"""
TWO_FUNCTIONS = SPIN + "SPIN(big) SPIN(small) int main() { small(MS(20)); big(MS(40)); }"


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
    return Runtime(tmp_path_factory.mktemp("runtime")).sampler()


@pytest.fixture(autouse=True)
def sampler_is_built_once(sampler, monkeypatch):
    monkeypatch.setattr(Runtime, "sampler", lambda _: sampler)


class FixedLayouts:
    """Gives round N the layout N of a list, on every side."""

    def __init__(self, sides, layouts):
        self.names, self.layouts = [side.name for side in sides], layouts

    def for_round(self, number):
        return dict.fromkeys(self.names, self.layouts[number % len(self.layouts)])


def side(files, *commands, name="a"):
    """Write the files, and run the commands, each of which links the file after its -o."""
    tree = Tree(Path("tree").absolute(), Path(name).absolute(), Path(f"{name}.spare").absolute())
    for path, text in files.items():
        write(tree.parked / path, text)
    links = []
    with tree.in_place() as root:
        for argv in map(shlex.split, commands):
            need(argv[0])
            subprocess.run(argv, cwd=root, check=True)
            links.append(Link(tuple(argv), root, root / argv[argv.index("-o") + 1]))
    return Side(name, tree, None, links=tuple(links))


def profiled(sides, command="./app", *, layouts=(), valgrind=False, timeout=60, **options):
    commands = [command if isinstance(command, WorkloadCommand) else WorkloadCommand("w", command)]
    schedule = FixedLayouts(sides, layouts or [Layout()])
    runs = profile_workloads(
        sides,
        commands,
        schedule,
        valgrind=valgrind,
        seconds=0,
        timeout=timeout,
        progress=lambda *_: None,
        **options,
    )
    return list(runs.values())


def milliseconds(run):
    """Return the mean time of each row."""
    samples = run.table("hotspot", samples=True).drop_nulls("self_ns")
    return Counter({name: rows["self_ns"].mean() / 1e6 for (name,), rows in samples.group_by("name")})


def column(run, name):
    return dict(run.table("hotspot").select("name", name).rows())


def assert_times(run, **expected):
    times = milliseconds(run)
    assert {name: times[name] for name in expected} == pytest.approx(expected, rel=0.3, abs=9), times


@pytest.mark.parametrize("flags", ["-pie -fPIE", "-no-pie", "-static", "-fsanitize=address"])
def test_time_goes_to_the_functions_that_used_it(flags):
    (run,) = profiled([side({"a.c": TWO_FUNCTIONS}, f"gcc -O1 {flags} a.c -o app")])
    assert_times(run, big=40, small=20)
    assert (column(run, "origin")["big"], column(run, "binary")["big"], run.warnings) == (
        "project",
        "app",
        [],
    )


def test_rows_add_up_to_the_cpu_time_that_the_program_saw():
    source = SPIN + 'SPIN(f) int main() { f(MS(50)); fprintf(fopen("../used", "a"), "%f\\n", used()); }'
    (run,) = profiled([side({"a.c": source}, "gcc -O1 a.c -o app")])
    own = list(map(float, Path("used").read_text().split()))
    samples = run.table("hotspot", samples=True)
    totals = samples.select("sample", "self_ns").group_by("sample").sum().sort("sample")["self_ns"] / 1e6
    assert totals.to_list() == pytest.approx(own, rel=0.1)
    assert samples.height == 4 * run.table("hotspot").height


def test_threads_children_exec_and_underscore_exit_are_followed():
    source = (
        SPIN
        + """SPIN(in_thread) SPIN(in_child) SPIN(after_exec)
    void *replace(void *_) { execl("/usr/bin/env", "env", "-i", "./app", "again", NULL); }
    int main(int count, char **words) {
      pthread_t a, b;
      if (count > 1) after_exec(MS(30)), _exit(0);
      if (!fork()) in_child(MS(30)), _exit(0);
      pthread_create(&a, 0, in_thread, MS(30)), pthread_create(&b, 0, in_thread, MS(30));
      pthread_join(a, 0), pthread_join(b, 0), wait(0), usleep(50000);
      pthread_create(&a, 0, replace, 0), pause();
    }"""
    )
    (run,) = profiled([side({"a.c": source}, "gcc -O1 a.c -o app")], "true && ./app | cat")
    assert_times(run, in_thread=60, in_child=30, after_exec=30)


def test_libraries_that_take_each_others_address_stay_apart():
    main = (
        SPIN
        + """SPIN(work)
    void call(char *path, long ms) { void *l = dlopen(path, RTLD_NOW); ((void *(*)())dlsym(l, "work"))(ms); dlclose(l); }
    int main() { work(MS(20)); call("./libx.so", 20); call("./liby.so", 60); }"""
    )
    files = {"a.c": main, "l.c": SPIN + "SPIN(work)"}
    shared = (f"gcc -O1 -shared -fPIC l.c -o lib{name}.so" for name in "xy")
    (run,) = profiled([side(files, "gcc -O1 a.c -o app", *shared)])
    assert_times(run, **{"work": 20, "work [libx.so]": 20, "work [liby.so]": 60})


def test_a_programs_own_profiling_timer_still_works():
    source = (
        SPIN
        + """SPIN(f) volatile int ticks; void tick(int _) { ticks++; }
    int main() {
      signal(SIGPROF, tick), setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, 0);
      f(MS(70));
      while (!ticks) if (used() > 20000) return 1;
      return ticks > used() / 2;
    }"""
    )
    assert_times(*profiled([side({"a.c": source}, "gcc -O1 a.c -o app")]), f=70)


def test_no_system_call_is_interrupted_or_cut_short():
    source = (
        SPIN
        + r"""
    #include <fcntl.h>
    #include <sys/epoll.h>
    #include <sys/random.h>
    #include <sys/socket.h>
    #include <sys/uio.h>
    #define CHECK(x) if (!(x)) return puts(#x), 1
    enum { N = 4 << 20 };
    char data[N], copy[3 * N];
    int main() {
      int ends[2], status, poller = epoll_create(1), random = open("/dev/urandom", O_RDONLY);
      struct epoll_event event;
      CHECK(getrandom(data, N, 0) == N && read(random, data, N) == N);
      socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
      if (!fork()) {
        CHECK(recv(ends[0], copy, 3 * N, MSG_WAITALL) == 3 * N);
        for (int i = 0; i < 3; i++) CHECK(!memcmp(copy + i * N, data, N));
        return 0;
      }
      struct iovec parts[] = {{data, 5}, {data + 5, N / 2}, {data, 0}, {data + 5 + N / 2, N / 2 - 5}};
      CHECK(write(ends[1], data, N) == N);
      CHECK(writev(ends[1], parts, 4) == N);
      CHECK(send(ends[1], data, N, 0) == N);
      CHECK(wait(&status) > 0 && !status);
      if (!fork()) usleep(2000), _exit(0); /* Its SIGCHLD is ignored, and so must not wake anything. */
      for (int i = 0; i < 20; i++) CHECK(epoll_wait(poller, &event, 1, 1) == 0);
      sigset_t none;
      sigemptyset(&none);
      for (int i = 0; i < 600; i++) CHECK(sigtimedwait(&none, 0, &(struct timespec){0, 5000}) < 0 && errno == EAGAIN);
    }"""
    )
    (run,) = profiled([side({"a.c": source}, "gcc -O1 -include errno.h a.c -o app")])
    assert run.absent == {}
    assert milliseconds(run).most_common(1)[0][0] == "[kernel]"


def test_a_handled_signal_still_interrupts_and_job_control_still_stops():
    source = (
        SPIN
        + """void nothing(int _) {}
    int main() {
      int status, child = fork();
      if (!child) raise(SIGSTOP), _exit(7);
      if (waitpid(child, &status, WUNTRACED) < 0 || !WIFSTOPPED(status)) return 1;
      usleep(10000);
      if (waitpid(child, &status, WNOHANG)) return 2;
      kill(child, SIGCONT), wait(&status), signal(SIGALRM, nothing), ualarm(5000, 5000);
      return WEXITSTATUS(status) != 7 || pause() != -1;
    }"""
    )
    assert profiled([side({"a.c": source}, "gcc a.c -o app")])[0].absent == {}


def test_page_faults_are_the_kernels_time():
    source = (
        SPIN
        + """int main() {
      while (used() < 60) {
        char *p = mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int i = 0; i < 1 << 20; i += 4096) p[i] = 1;
        munmap(p, 1 << 20);
      }
    }"""
    )
    times = milliseconds(*profiled([side({"a.c": source}, "gcc -O1 a.c -o app")]))
    assert times["[kernel]"] > times.total() / 2


@pytest.mark.parametrize(("flags", "binary"), [("", "libc.so.6"), ("-static", "app")])
def test_the_c_library_is_outside_even_when_linked_in(flags, binary):
    source = (
        SPIN
        + "SPIN(own) int main() { own(MS(10)); while (used() < 50) for (int i = 0; i < 99999; i++) random(); }"
    )
    (run,) = profiled([side({"a.c": source}, f"gcc -O1 {flags} a.c -o app")])
    (name, *_) = (name for name, _ in milliseconds(run).most_common() if "random" in name)
    assert (column(run, "binary")[name], column(run, "origin")[name]) == (binary, "outside")
    assert column(run, "origin")["own"] == "project"


def test_code_without_symbols_is_one_row():
    assert_times(*profiled([side({"a.c": TWO_FUNCTIONS}, "gcc -O1 -s a.c -o app")]), **{"[app]": 60})


def test_a_file_that_was_replaced_after_it_ran_gives_no_names():
    files = {"a.c": TWO_FUNCTIONS, "b.c": TWO_FUNCTIONS.replace("big", "other")}
    built = side(files, "gcc -O1 a.c -o app", "gcc -O1 b.c -o second")
    assert_times(*profiled([built], "cp app now && ./now && cp second now"), **{"[now]": 60})


def test_each_run_is_named_by_the_file_of_its_layout():
    swapped = TWO_FUNCTIONS.replace("SPIN(big) SPIN(small)", "SPIN(small) SPIN(big)")
    built = side({"a.c": TWO_FUNCTIONS}, "gcc -O1 a.c -o app")
    sh(f"gcc -O1 {write('b.c', swapped)} -o relinked")
    layouts = [Layout(), Layout(1, {"app": Path("relinked").absolute()})]
    (run,) = profiled([built], layouts=layouts)
    assert_times(run, big=40, small=20)
    assert run.warnings == []
    sh("cp a/app a/installed")
    (warning,) = profiled([built], "./installed", layouts=layouts)[0].warnings
    assert warning.startswith("w spends most of its time in installed, which the layouts did not link anew")


def test_a_function_that_is_there_and_did_not_run_has_zero():
    first = SPIN + "SPIN(idle) SPIN(gone) int main() { idle(MS(20)); gone(MS(20)); }"
    second = SPIN + "SPIN(idle) SPIN(other) int main() { other(MS(20)); }"
    sides = [
        side({"a.c": text}, "gcc -O1 a.c -o app", name=name) for name, text in (("a", first), ("b", second))
    ]
    times = dict(milliseconds(profiled(sides)[1]))
    assert times["idle"] == 0 and "gone" not in times


def test_a_workload_that_runs_none_of_the_project_earns_a_warning():
    built = side({"a.c": TWO_FUNCTIONS}, "gcc -O1 a.c -o app")
    sh("gcc -O2 a/a.c -o app")
    (run,) = profiled([built], "../app")
    assert run.warnings[0].startswith(
        f"w spends no time in the project's code, only in {Path('app').resolve()}"
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("grep -q 'TracerPid:.0$' /proc/self/status || exit 3", "exit status 3"),
        ("kill -SEGV $$", "killed by signal 11"),
        ("sleep 100", "stopped after"),
    ],
)
def test_a_workload_that_fails_is_left_out_with_the_reason(command, cause):
    (run,) = profiled([side({"a.c": ""})], command, timeout=0.1 if "sleep" in command else 60)
    assert run.tables == {} and cause in run.absent["self_ns"] and cause in run.warnings[0]


def test_a_workload_that_always_ends_with_a_status_is_profiled():
    assert_times(*profiled([side({"a.c": TWO_FUNCTIONS}, "gcc -O1 a.c -o app")], "./app; exit 1"), big=40)


def test_a_workload_that_failed_in_timing_is_not_run_again():
    timed = TableBuilder("benchmark", ["name"])
    timed.values(("w",), {"status": "timeout"})
    (run,) = profiled([side({"a.c": ""})], "touch ../ran", timings={"a": standard_run({}, [timed.build()])})
    assert run.absent == {"self_ns": "its status was timeout when it was timed"}
    assert not Path("ran").exists()


def test_a_machine_that_forbids_tracing_is_named_as_the_reason(sampler, monkeypatch):
    # A process has one tracer at most, so a sampler that is itself being sampled is refused.
    nested = script("nested", f'exec {sampler} /dev/null {sampler} "$@"')
    monkeypatch.setattr(Runtime, "sampler", lambda _: nested)
    (run,) = profiled([side({"a.c": ""})], "true")
    assert run.absent == {"self_ns": "this machine does not allow sampling (ptrace: Operation not permitted)"}


COUNTED = """
#include <stdlib.h>
#include <unistd.h>
#include <sys/wait.h>
#define LOOP(f) __attribute__((naked)) void f(void) { __asm__("mov $100000, %ecx; 1: dec %ecx; jnz 1b; ret"); }
LOOP(first) LOOP(in_child) LOOP(last)
int depth(int n) { return n ? depth(n - 1) + 1 : 0; }
"""
ONE_LOOP = 2 + 2 * 100000


def test_instructions_equal_those_of_callgrind_annotate():
    need("valgrind", "callgrind_annotate")
    built = side({"a.c": COUNTED + "int main() { first(); free(malloc(depth(9))); }"}, "gcc a.c -o app")
    (run,) = profiled([built], valgrind=True)
    sh("valgrind -q --tool=callgrind --callgrind-out-file=theirs a/app")
    theirs = Counter()
    listing = sh("callgrind_annotate --threshold=100 --auto=no theirs")
    for count, name in re.findall(r"(?m)^ *([\d,]+) \(.*?%\) +[^:\n]*:(\w+)", listing):
        theirs[name] += int(count.replace(",", ""))
    ours = column(run, "self_instructions")
    for name in ("first", "depth", "main", "malloc", "free"):
        assert ours[name] == theirs[name] > 0
    assert ours["first"] == ONE_LOOP
    assert run.table("benchmark").to_dicts() == [
        {"name": "w", "run_instructions": sum(filter(None, ours.values()))}
    ]


def test_instructions_count_once_across_fork_and_exec_and_with_dwarf_5():
    need("valgrind")
    main = """int main(int count, char **words) {
      first();
      if (count == 3) last(), exit(system("exit"));
      if (!fork()) in_child(), _exit(0);
      wait(0);
      execl("./app", "app", "1", count > 1 ? "2" : NULL, NULL);
    }"""
    built = side({"a.c": COUNTED + main, "b.c": "int b() { return 1; }"}, "clang -gdwarf-5 a.c b.c -o app")
    before = Path("a/app").read_bytes()
    ours = column(*profiled([built], valgrind=True), "self_instructions")
    assert [ours[name] / ONE_LOOP for name in ("first", "in_child", "last")] == [3, 2, 1]
    assert Path("a/app").read_bytes() == before


def test_an_instruction_that_valgrind_lacks_is_named_as_the_reason():
    need("valgrind")
    # The handler lets the program end well on a processor without AVX-512 too.
    source = (
        SPIN
        + 'void end(int _) { _exit(0); } int main() { signal(SIGILL, end); __asm__("vpxord %zmm0, %zmm0, %zmm0"); }'
    )
    (run,) = profiled([side({"a.c": source}, "gcc a.c -o app")], valgrind=True)
    assert "AVX-512" in run.absent["run_instructions"]
    assert "benchmark" not in run.tables and "self_ns" not in run.absent
