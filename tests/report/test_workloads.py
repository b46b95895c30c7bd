"""A diff of programs leads with each workload's verdict, and names only the functions that account for it."""

import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest

import optstat
from optstat.causes.hotspots.attribution import attributions
from optstat.model.building import TableBuilder
from optstat.model.columns import Metric
from optstat.model.run import standard_run
from optstat.report.causes.hot_functions import attribution_blocks
from optstat.report.dialects.terminal import terminal_text

from support import cli, need, sh, write

MS = 1_000_000
REAL_TIME = Metric("real_time", unit="ns", better="lower", noisy=True)


def wobble(count, seed, size=0.002):
    return 1 + size * np.random.default_rng(seed).standard_normal(count)


def program(system, profiles, *, times=None, counts=None, code=None, printed=None, noise=0.002, slowdown=1):
    """Return a Run in which each workload has the given milliseconds by function.

    A workload's timed total is the sum of those, unless `times` has another, or None for no timing. The
    profile of a `slowdown` was taken on a busy machine.
    """
    seed = sum(system.encode())
    timed, profile = TableBuilder("benchmark", ["name"]), TableBuilder("hotspot", ["workload", "name"])
    for workload, costs in profiles.items():
        total = (times or {}).get(workload, sum(costs.values()))
        if isinstance(total, str):
            timed.values((workload,), {"status": total})
        for sample, factor in enumerate(wobble(12, seed) if isinstance(total, int | float) else ()):
            timed.sample((workload,), sample, {"run_cpu_ns": int(total * MS * factor)})
        for place, (name, cost) in enumerate(costs.items()):
            key = (workload, name)
            origin = "outside" if name.startswith("mem") else "project"
            profile.values(key, {"origin": origin, "self_instructions": (counts or {}).get(name)})
            for sample, factor in enumerate(wobble(6, seed + place, noise)):
                profile.sample(key, sample, {"self_ns": max(cost * MS * factor * slowdown, 0.0)})
    for name, level in (printed or {}).items():
        for sample, factor in enumerate(wobble(12, seed)):
            timed.sample((name,), sample, {"real_time": int(level * factor)})
    tables = [*(code.tables.values() if code else ()), *(each.build() for each in (profile, timed) if each)]
    meta = (code.meta if code else {}) | {"system": system, "measurement": "together"}
    return standard_run(meta, tables, [REAL_TIME] if printed else [])


def profile(system, costs, workload=None, metric="self_instructions"):
    table = TableBuilder("hotspot", ["workload", "name"] if workload else ["name"])
    for name, cost in costs.items():
        table.values((workload, name) if workload else (name,), {metric: cost})
    return standard_run({"system": system}, [table.build()])


def workloads(base, head):
    (comparison,) = json.loads(optstat.render(optstat.diff(base, head), "json"))["comparisons"]
    return {each["name"]: each for each in comparison["workloads"]}


def shares(workload):
    parts = workload["attribution"]["parts"]
    return {"+".join(each["name"] for each in part["functions"]): part["share"] for part in parts}


def text(base, head, format="text", **options):
    return optstat.render(optstat.diff(base, head, **options), format)


def about(expected):
    return pytest.approx(expected, abs=0.03)


BASE = {"slow": {"eval": 60, "parse": 20, "memcpy": 20}, "same": {"eval": 30, "parse": 20}}
HEAD = {"slow": {"eval": 60, "parse": 44, "memcpy": 26}, "same": {"eval": 20, "parse": 30}}


def test_shares_are_of_the_timed_change_even_if_one_profile_ran_on_a_busy_machine():
    found = workloads(program("a", BASE), program("b", HEAD, slowdown=2))
    assert (found["slow"]["verdict"], found["slow"]["ratio"]) == ("regressed", about(1.3))
    assert shares(found["slow"]) == {"parse": about(0.8), "memcpy": about(0.2)}
    attribution = found["slow"]["attribution"]
    assert attribution["total"]["change"] == pytest.approx(30 * MS, rel=0.02)
    assert sum(shares(found["slow"]).values()) + attribution["rest"]["share"] == pytest.approx(1)
    assert [part["functions"][0]["code"] for part in attribution["parts"]] == [None, "outside"]


def test_no_function_is_blamed_for_a_workload_that_did_not_change():
    base, head = program("a", BASE), program("b", HEAD)
    assert (workloads(base, head)["same"]["verdict"], shares(workloads(base, head)["same"])) == (
        "unchanged",
        {},
    )
    assert "same:" not in text(base, head).rpartition("\n\n")[0]
    assert "no function is blamed" in optstat.explain(base, head, "same").sentences[0]


def test_where_sampling_cannot_tell_the_report_says_so_or_uses_instructions():
    costs = {"w": {"eval": 50, "parse": 50}}
    sides = [program(name, costs, times={"w": total}, noise=0.4) for name, total in (("a", 100), ("b", 105))]
    assert "too noisy to tell" in text(*sides)
    assert shares(workloads(*sides)["w"]) == {}
    counted = [
        program(name, costs, times={"w": total}, noise=0.4, counts={"eval": 1000, "parse": parse})
        for name, total, parse in (("a", 100, 1000), ("b", 105, 1100))
    ]
    assert shares(workloads(*counted)["w"]) == {"parse": 1}
    assert "+100 of self_instructions (+5.00%)" in text(*counted)


def test_sampling_noise_alone_seldom_names_a_function():
    """One function adds 10% to a program of 40, whose hits are drawn as a sampler's would be."""
    weights = 1 / np.arange(1, 41)
    weights *= 100 / weights.sum()
    generator, first, others = np.random.default_rng(0), 0, 0

    def sampled(system, costs):
        run = program(system, {"w": {"f0": costs.sum()}})
        table = TableBuilder("hotspot", ["workload", "name"])
        for (sample, place), hits in np.ndenumerate(generator.poisson(costs, (20, 40))):
            table.sample(("w", f"f{place}"), sample, {"self_ns": float(hits * MS)})
        return replace(run, tables=run.tables | {"hotspot": table.build()})

    for _ in range(8):
        named = list(
            shares(workloads(sampled("a", weights), sampled("b", weights + 10 * np.eye(40)[5]))["w"])
        )
        first, others = first + (named[:1] == ["f5"]), others + len(named[1:])
    assert first == 8
    assert others <= 1


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_the_verdicts_lead_then_the_functions_then_the_sizes(format):
    base, head = program("a", BASE, code=compiled("")), program("b", HEAD, code=compiled("-DINLINE"))
    output = text(base, head, format).rpartition("</style>")[2]
    # A page's links and data name metrics too, but are not read.
    output = re.sub(r'href="[^"]*"|<script.*?</script>', "", output, flags=re.DOTALL)
    places = [output.index(words) for words in ("Workloads", "by function", "the rest (1 ", "code_bytes")]
    assert places == sorted(places)
    assert "<details>" not in output[: places[2]]
    # The profiles get no section as a metric. Only a page has room for their sum over the workloads.
    assert output.count("self_ns") == output.count("by self_ns in all workloads") == (format == "html")
    assert not optstat.diff(base, head).warnings


def test_several_heads_share_one_list_of_workloads():
    base = program("a", BASE)
    failing = program("c", {"slow": {}, "same": BASE["same"]}, times={"slow": "timeout"})
    for rank in (False, True):
        output = optstat.render(
            [optstat.diff(base, program("b", HEAD)), optstat.diff(base, failing)], rank=rank
        )
        assert re.search(r"\n  slow +b .* regressed\n  slow +c .* timeout under c\n  same +b ", output)
        assert output.count("by function") == output.count("slow under b: +") == 1


def test_a_workload_that_only_one_side_profiled_is_no_saving():
    head = program("b", {"slow": {}, "same": BASE["same"]}, times={"slow": 100})
    summary = optstat.diff(program("a", BASE), head).summary.filter(metric="self_ns").row(0, named=True)
    assert (summary["only_base"], summary["not_compared"], summary["compared"]) == (0, 3, 2)
    assert not optstat.gate(
        optstat.diff(program("a", BASE), head), max_total={"self_ns": "5%"}, strict=True
    ).passed


@pytest.mark.parametrize("names", [(None, None), ("w", None), (None, "w"), ("w", "w")])
def test_profiles_alone_match_with_or_without_a_workload(names):
    base, head = (
        profile("a", {"f": 900, "gone": 100}, names[0]),
        profile("b", {"f": 900, "new": 600}, names[1]),
    )
    (workload,) = workloads(base, head).values()
    assert shares(workload) == {"new": 1.2, "gone": -0.2}
    assert "removed" not in text(base, head)
    assert sorted(optstat.diff(base, head).rows["verdict"]) == ["improved", "regressed"]
    assert not optstat.gate(optstat.diff(base, head), max_total={"self_instructions": "49%"}).passed
    assert optstat.gate(optstat.diff(base, head), max_total={"self_instructions": "51%"}, strict=True).passed
    assert (
        "120% is in `new`"
        in optstat.explain(base, head, "w" if any(names) else "self_instructions").sentences[0]
    )


def test_a_profile_without_a_workload_is_not_matched_with_one_of_several():
    with pytest.raises(optstat.OptstatError, match="no key in common"):
        optstat.diff(profile("a", {"memcpy": 5}, metric="self_ns"), program("b", HEAD))


def test_single_profiles_are_judged_by_their_numbers_of_hits():
    def parts(hits):
        sides = [{"f": 7 * hits, "g": 3 * hits + 1}, {"f": 7 * hits, "g": 5 * hits + 1}]
        runs = [
            profile(name, {f: n * 250_000 for f, n in side.items()}, None, "self_ns")
            for name, side in zip("ab", sides, strict=True)
        ]
        return shares(workloads(*runs)[None])

    assert (parts(3), parts(300)) == ({}, {"g": 1})


def test_pooled_profiles_are_judged_by_how_their_runs_differ():
    """Each run has thousands of hits, which would make any of these differences look certain."""

    def attribution(base, head):
        for name, level in (base | head).items():
            rare = {f"only_in_{name}": MS}
            profile(name, {"f": level * MS, "g": 1000 * MS, **rare}, metric="self_ns").save(name, force=True)
        (comparison,) = cli("diff", *base, "vs", *head, "--format", "json").json["comparisons"]
        return comparison["workloads"][0]["attribution"]

    base = {"a1": 1000, "a2": 2000, "a3": 3000}
    assert attribution(base, {"b1": 1500, "b2": 2500, "b3": 3500})["outcome"] == "not_changed"
    assert [part["name"] for part in attribution(base, {"b1": 9000, "b2": 9500, "b3": 9900})["parts"]] == [
        "f"
    ]


def test_the_spread_between_layouts_stands_beside_the_change():
    def side(system, seed):
        timed, layouts = TableBuilder("benchmark", ["name"]), [sample % 10 for sample in range(60)]
        effects = 1 + 0.05 * (np.random.default_rng(seed).permutation(10) - 4.5) / np.std(
            np.arange(10), ddof=1
        )
        for sample, factor in enumerate(wobble(60, seed)):
            timed.sample(("w",), sample, {"run_cpu_ns": int(100 * MS * factor * effects[layouts[sample]])})
        meta = {"system": system, "measurement": "together", "layouts": [layouts], "relinked": True}
        return standard_run(meta, [timed.build()])

    assert re.search(r"interval +layout +verdict\n +w .* ±[45]\.\d% ", text(side("a", 1), side("b", 2)))


def test_rust_functions_match_without_their_hashes():
    base = profile("a", {"_ZN3app5parse17h0123456789abcdefE": 100, "f": 100})
    head = profile("b", {"_ZN3app5parse17hfedcba9876543210E": 150, "f": 100})
    assert shares(workloads(base, head)[None]) == {"_ZN3app5parse17hfedcba9876543210E": 1}


def test_a_gate_on_sampled_time_holds_functions_that_most_runs_never_hit():
    def thin(system, functions):
        table = TableBuilder("hotspot", ["name"])
        for sample, factor in enumerate(wobble(10, functions)):
            table.sample(("main",), sample, {"self_ns": 50 * MS * factor})
            for place in range(functions):
                table.sample((f"f{place}",), sample, {"self_ns": float(MS * (place % 10 == sample))})
        return standard_run({"system": system}, [table.build()])

    comparison = optstat.diff(thin("a", 0), thin("b", 100))  # 10 ms more in each run
    assert not optstat.gate(comparison, max_total={"self_ns": "15%"}).passed
    assert optstat.gate(comparison, max_total={"self_ns": "25%"}, strict=True).passed


def test_the_length_of_a_benchmark_programs_run_is_not_taken_for_a_change():
    def side(system, costs, printed):
        return program(system, {"./bench": costs}, times={"./bench": None}, printed=printed)

    base = side("a", {"f": 50, "g": 50}, {"BM_a": 1000, "BM_b": 1000})
    assert "./bench" not in text(base, side("b", {"f": 100, "g": 100}, {"BM_a": 1000, "BM_b": 1000}))
    found = workloads(base, side("b", {"f": 150, "g": 50}, {"BM_a": 2000, "BM_b": 1000}))
    assert (found["BM_a"]["verdict"], found["./bench"]["attribution"]["outcome"]) == ("regressed", "shifted")
    assert shares(found["./bench"]) == {"f": None, "g": None}
    # The profile of a lone benchmark is that benchmark's.
    lone = workloads(side("a", {"f": 50, "g": 50}, {"BM": 1000}), side("b", {"f": 75, "g": 25}, {"BM": 2000}))
    assert shares(lone["BM"]) == {"f": about(1)}


SOURCE = """
#define KEPT __attribute__((noinline, noclone))
#define BODY { x ^= x >> 15; x *= 0x2c1b3c6d; x ^= x >> 12; x *= 0x297a2d39; return x ^ x >> 15; }
#ifdef INLINE
static inline __attribute__((always_inline)) unsigned mix(unsigned x) BODY
#else
static KEPT unsigned mix(unsigned x) BODY
#endif
#ifdef SOME
#define twice_here(x) ((x) * (x) * 77 + ((x) >> 3) * 91 + ((x) >> 7) * 13)
#else
#define twice_here twice
#endif
KEPT unsigned twice(unsigned x) { return x * x * 77 + (x >> 3) * 91 + (x >> 7) * 13; }
KEPT unsigned eval(unsigned n) { unsigned h = 1; while (n--) h = mix(h + n); return h; }
KEPT unsigned scan(unsigned n) { unsigned h = 1; while (n--) h = twice_here(h + n); return h; }
#ifdef NEW
KEPT void check(unsigned n) { for (volatile unsigned i = 0; i < n; i++); }
#else
#define check(n)
#endif
KEPT unsigned parse(unsigned n) { check(n); return twice(n) + 1; }
#ifdef LOWER
#define MIDDLE KEPT
#define LEAF inline __attribute__((always_inline))
#else
#define MIDDLE inline __attribute__((always_inline))
#define LEAF KEPT
#endif
static LEAF unsigned collate(unsigned x) BODY
static MIDDLE unsigned others(unsigned n) { return n & 4 ? collate(n) < 99 : n * n % 1000; }
KEPT unsigned less(unsigned n) { return n & 1 ? n : others(n) + 1; }
KEPT unsigned direct(unsigned n) { return collate(n) + 2; }
int main(int n, char **v) { return eval(n) + scan(n) + parse(n) + less(n) + direct(n); }
"""


@pytest.fixture(autouse=True, scope="module")
def _folder_for_programs(tmp_path_factory):
    compiled.folder = tmp_path_factory.mktemp("programs")


@cache
def compiled(flags):
    need("gcc")
    folder = Path(mkdtemp(dir=compiled.folder))
    write(folder / "app.c", SOURCE)
    sh(f"gcc -O1 {flags} {folder}/app.c -o {folder}/app")
    return optstat.read(folder / "app")


def pair(flags, before, after):
    return program("a", {"w": before}, code=compiled("")), program("b", {"w": after}, code=compiled(flags))


def test_cost_that_inlining_moved_into_a_caller_is_no_regression():
    base, head = pair("-DINLINE", {"eval": 10, "mix": 50, "parse": 40}, {"eval": 40, "parse": 40})
    for sides in ((base, head), (head, base)):
        workload = workloads(*sides)["w"]
        assert shares(workload) == {"eval+mix": about(1)}
        (part,) = workload["attribution"]["parts"]
        assert part["inlined"] == [{"callee": "mix", "callers": ["eval"], "system": "b", "guess": False}]
    base.save("a")
    head.save("b")
    for options in ([], ["--table", "hotspot"]):
        assert "b inlines mix into eval" in cli("diff", "a", "b", *options).out


def test_a_chain_of_calls_that_each_side_inlined_at_another_link_is_one_group():
    base, head = pair(
        "-DLOWER", {"less": 10, "collate": 60, "parse": 30}, {"less": 4, "others": 46, "parse": 30}
    )
    for sides in ((base, head), (head, base)):
        (part,) = workloads(*sides)["w"]["attribution"]["parts"]
        assert {each["name"] for each in part["functions"]} == {"less", "others", "collate"}
        assert "b probably inlines collate into others" in text(*sides)


def test_inlining_into_a_piece_stays_a_guess_beside_a_caller_that_grew():
    base, head = pair(
        "-DLOWER", {"less": 10, "direct": 5, "collate": 60}, {"less": 4, "direct": 35, "others": 20}
    )
    (part,) = workloads(base, head)["w"]["attribution"]["parts"]
    (inlining,) = (each for each in part["inlined"] if each["callee"] == "collate")
    assert (inlining["callers"], inlining["guess"]) == (["direct", "others"], True)


def test_between_revisions_a_lost_call_may_be_an_edit():
    base, head = pair("-DINLINE", {"eval": 10, "mix": 50, "parse": 40}, {"eval": 40, "parse": 40})
    head.meta["revision"] = "worktree"
    assert "b inlines or does not call mix in eval" in text(base, head)
    assert workloads(base, head)["w"]["attribution"]["parts"][0]["inlined"][0]["guess"]


def test_inlining_at_some_call_sites_is_grouped_as_a_guess():
    base, head = pair(
        "-DSOME", {"scan": 10, "twice": 60, "parse": 30}, {"scan": 40, "twice": 10, "parse": 30}
    )
    assert shares(workloads(base, head)["w"]) == {"scan+twice": about(1)}
    assert "b probably inlines twice into scan" in text(base, head)


def test_a_function_that_is_new_in_the_source_is_not_taken_for_inlining():
    base, head = pair("-DNEW", {"eval": 50, "parse": 50}, {"eval": 50, "parse": 50, "check": 30})
    workload = workloads(base, head)["w"]
    assert shares(workload) == {"check": about(1)}
    assert workload["attribution"]["parts"][0]["functions"][0]["code"] == "only_head"


def test_explain_of_a_workload_looks_only_at_the_functions_that_account_for_it():
    before = {"eval": 0.01, "mix": 0.01, "scan": 20, "twice": 30, "main": 50}
    base, head = pair("-DINLINE -DSOME", before, {"eval": 0.03, "scan": 90, "main": 60})
    base.save("a")
    head.save("b")
    answer = cli("explain", "a", "b", "w", "--format", "json").json
    assert re.match(
        r"Of \+[\d.]+ ms of run_cpu_ns .*, (79|80|81)% is in `scan` \+ `twice`", answer["sentences"][0]
    )
    assert any(sentence.startswith("`main` has the same code") for sentence in answer["sentences"])
    assert [function["name"] for function in answer["functions"]] == ["scan"]
    of_function = optstat.explain(base, head, "scan")
    assert (of_function.table, "of run_cpu_ns" in of_function.sentences[-1]) == ("function", True)


def test_the_report_on_kernels_is_no_longer_for_their_profiles():
    def kernels(system, costs):
        timed = TableBuilder("benchmark", ["name"])
        for sample, factor in enumerate(wobble(12, len(costs))):
            timed.sample(("w",), sample, {"kernel_ns": sum(costs.values()) * MS * factor})
        tables = [timed.build(), program(system, {"w": costs}).tables["hotspot"]]
        return [standard_run({"system": system}, tables[:count]) for count in (1, 2)]

    (bare_base, base), (bare_head, head) = kernels("a", {"f": 10}), kernels("b", {"f": 10, "g": 10})
    assert (
        text(base, head, "markdown")
        == text(bare_base, head, "markdown")
        == text(bare_base, bare_head, "markdown")
    )
    assert "100% is in `g`" in optstat.explain(base, head, "w").sentences[0]


def test_show_lists_the_hottest_functions_with_their_shares():
    output = optstat.render(program("a", BASE, noise=0), top=1)
    assert re.search(
        r"hotspot of slow: 3 functions\n.*\n +eval +60.0 ms +60.0%\n.* 2 more +40.0 ms +40.0%", output
    )


def callgrind(name, functions):
    """Write a callgrind file, from each function's own instructions and its numbers of calls by callee."""
    lines = ["# callgrind format", "events: Ir"]
    for function, (cost, calls) in functions.items():
        lines += [f"fn={function}", f"1 {cost}"]
        lines += [f"cfn={callee}\ncalls={count} 1\n1 1" for callee, count in calls.items()]
    return optstat.read(write(name, "\n".join(lines) + "\n"))


def test_the_calls_that_callgrind_counted_group_inlined_functions_without_any_machine_code():
    base = callgrind("a", {"less": (100, {"compare": 50}), "compare": (500, {}), "main": (400, {"less": 50})})
    head = callgrind("b", {"less": (400, {}), "main": (410, {"less": 50, "check": 10}), "check": (90, {})})
    assert shares(workloads(base, head)[None]) == {"less+compare": 2, "check": -0.9, "main": -0.1}
    assert "b probably inlines compare into less" in text(base, head)


def test_a_helper_that_was_inlined_everywhere_does_not_make_one_group_of_the_program():
    users = {f"f{place}": (100, {"get": 10}) for place in range(8)}
    main = {"main": (1, dict.fromkeys(users, 1))}
    base = callgrind("a", main | users | {"get": (400, {})})
    head = callgrind("b", main | dict.fromkeys(users, (120, {})))
    found = shares(workloads(base, head)[None])
    assert found["get"] == 400 / 240
    assert len(found) == 9
    assert "b probably inlines get into f0, f1, f2 and 5 more" in text(base, head)


@pytest.mark.parametrize(
    ("base", "head"),
    [
        ({"ns::f(int)": 100}, {"_ZN2ns1fEi": 150}),
        ({"_ZN2ns1fEi": 60, "_ZN2ns1fEl": 40}, {"ns::f": 150}),
        ({"A::~A()": 100}, {"_ZN1AD0Ev": 50, "_ZN1AD2Ev": 100}),
        (
            {"_ZN1r1f17h0000000000000000E": 10, "_ZN1r1f17h1111111111111111E": 90},
            {"_ZN1r1f17h2222222222222222E": 140, "_ZN1r1f17h3333333333333333E": 10},
        ),
    ],
)
def test_a_function_is_paired_however_each_profile_spells_it(base, head):
    (part,) = workloads(profile("a", base), profile("b", head))[None]["attribution"]["parts"]
    assert (part["base"], part["head"]) == (100, 150)


def test_overloads_that_both_profiles_tell_apart_stay_apart():
    found = workloads(profile("a", {"ns::f(int)": 100}), profile("b", {"_ZN2ns1fEl": 150}))
    assert shares(found[None]) == {"_ZN2ns1fEl": 3, "ns::f(int)": -2}


def test_long_names_are_shortened_and_the_table_stays_whole_in_80_columns():
    names = [
        "void std::__introsort_loop<int*, std::less<int> >(int*, int*, long)",
        "xml::Printer::Write(char const*, unsigned long)",
        "xml::Printer::Write(char)",
        "xml::Node::operator<(xml::Node const&) const",
    ]
    sides = [
        program(system, {"w": dict.fromkeys(names, cost)}, counts=dict.fromkeys(names, cost * 10**9))
        for system, cost in (("a", 10), ("b", 20))
    ]
    for format in ("text", "markdown"):
        assert "long)" in text(*sides, format) and "int*" not in text(*sides, format)
    sides[0].save("a")
    sides[1].save("b")
    output = cli("diff", "a", "b").out
    assert "std::__introsort_loop<…> " in output and "xml::Node::operator< " in output
    (found,) = attributions(optstat.diff(*sides))
    narrow = terminal_text(attribution_blocks(found, ("a", "b"), 5), width=60)
    assert narrow.count("the rest") <= 1 and re.search(r"function +change +share +executed\n", narrow)


def test_the_set_up_of_a_benchmark_program_is_not_blamed():
    """Only `eval` changed. The program runs for a set time, of which `main` takes the same part."""

    def side(system, flags, costs, printed):
        return program(system, {"./b": costs}, times={"./b": None}, printed=printed, code=compiled(flags))

    def named(*rows):
        base = side("a", "", {"main": 20, "eval": 40, "scan": 40}, dict.fromkeys(rows, 1000))
        head = side("b", "-DINLINE", {"main": 20, "eval": 60, "scan": 20}, dict.fromkeys(rows, 2000))
        return [
            name for each in workloads(base, head).values() if each["attribution"] for name in shares(each)
        ]

    assert named("BM") == named("BM_a", "BM_b") == ["eval"]


def test_a_function_that_a_side_has_and_never_ran_is_marked_and_its_code_is_not_blamed():
    base, head = (
        program(system, {"w": costs}, counts=costs, code=compiled(""))
        for system, costs in (("a", {"main": 50, "twice": 0}), ("b", {"main": 50, "twice": 30}))
    )
    assert re.search(r"twice .* not run in a\n", text(base, head))
    assert optstat.explain(base, head, "w").sentences[1].startswith("a has `twice` but never ran it")


def test_a_lambda_of_gcc_is_paired_with_that_of_clang():
    need("g++", "clang++")
    write(
        "l.cpp",
        "template <class F> __attribute__((noinline)) int apply(F f, int n) { return f(n); }\n"
        "int main(int n, char **) { return apply([](int x) { return x * x + 1; }, n); }\n",
    )
    sides = []
    for compiler, cost in (("g++", 10), ("clang++", 20)):
        sh(f"{compiler} -O1 l.cpp -o app")
        code = optstat.read("app")
        (name,) = (each for each in code.tables["function"].rows["name"] if "apply" in each)
        sides.append(program(compiler, {"w": {name: cost}}, code=code))
    (part,) = workloads(*sides)["w"]["attribution"]["parts"]
    assert part["share"] == pytest.approx(1) and part["functions"][0]["code"] in ("same", "changed")


def test_instructions_that_were_not_counted_are_not_shown_as_zero():
    run = program("a", {"w": {"[kernel]": 60, "f": 40}}, counts={"f": 7}, noise=0)
    assert re.search(r"\[kernel\] +60.0 ms +60.0% +- +-\n", optstat.render(run))


def test_a_share_above_the_whole_is_explained():
    base = program("a", {"app": {"called": 10, "caller": 50}})
    for caller, is_noted in ((30, True), (50, False)):
        head = program("b", {"app": {"called": 70, "caller": caller}})
        assert ("other functions moved the other way" in text(base, head)) == is_noted


def test_a_change_that_is_not_the_ratio_of_the_medians_says_so():
    times = [100, 110, 120, 130, 200, 210, 220, 230, 240]

    def timed(system, values):
        table = TableBuilder("benchmark", ["name"])
        for sample, value in enumerate(values):
            table.sample(("app",), sample, {"run_cpu_ns": int(value * MS)})
        hotspots = program(system, {"app": {"f": 100}}).tables["hotspot"]
        return standard_run({"system": system, "measurement": "together"}, [hotspots, table.build()], [])

    slower = [value * 1.1 for value in times]
    assert "from pairs" not in text(timed("a", times), timed("b", slower))
    slower[4] = 150  # The median falls, although all the other pairs rise.
    assert "from pairs" in text(timed("a", times), timed("b", slower))
