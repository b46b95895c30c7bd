"""Formulas on real dumps and AMD's own definitions. test_invented_dumps.py runs without them."""

import csv
import json

import pytest

from support import Diff, cli, report, row, shared, write


def data(name):
    return shared(f"counters/data/{name}")


def expected(name):
    """Return figures that AMD's tools gave, which are a third party's as the dumps are."""
    return json.loads(shared("counters/expected.json").read_text())[name]


def derived(source, *flags):
    return {
        line["sample"]: line for line in cli("derive", source, *flags, "--samples", "--format=jsonl").lines
    }


def defs():
    return "--defs", data("defs/counter_defs_2025.yaml")


def test_rocprof_computes_figures_to_six_decimals():
    rows = expected("mi200_against_rocprof_compute")["rows"]
    by_file = derived(data("compute/mi200_wide"), *defs())
    by_flag = derived(
        data("compute/mi200_wide/pmc_perf.csv"), *(f"-e{r['metric']}={r['expression']}" for r in rows)
    )
    assert len(rows) == 18
    for found in (by_file, by_flag):
        assert [round(found[r["dispatch"]][r["metric"]], 6) for r in rows] == [r["vendor"] for r in rows]


def test_channels_and_stored_sums_of_an_mi300x():
    rows = expected("mi300x_channels_against_stored_sums")["rows"]
    stored = derived(data("compute/mi300x_long"), *defs())
    added = derived(
        data("compute/mi300x_long"), *(f"-e{r['metric']}2=reduce({r['metric'][:-4]},sum)" for r in rows)
    )
    assert [stored[r["dispatch"]][r["metric"]] for r in rows] == [r["vendor"] for r in rows]
    assert [added[r["dispatch"]][r["metric"] + "2"] for r in rows] == [r["recomputed"] for r in rows]


def test_fetch_size_of_a_gfx1151():
    case = expected("gfx1151_fetch_size")
    report("in.jsonl", row("k", "counter", **case["inputs"]))
    assert (
        cli("derive", "in.jsonl", f"-er={case['expression']}", "--format=jsonl").lines[0]["r"]
        == case["vendor"]
    )


def long_values():
    rows = csv.DictReader(data("compute/mi300x_long/pmc_perf.csv").read_text().splitlines())
    return {r["Counter_Name"]: float(r["Counter_Value"]) for r in rows if r["Dispatch_ID"] == "2"}


@pytest.mark.parametrize("schema", ["old", "new"])
def test_amds_own_selects_find_the_channels_that_they_name(schema):
    found = derived(
        data("compute/mi300x_long"),
        "--defs",
        data(f"defs/extra_select_{schema}_schema.yaml"),
        "--arch",
        "gfx942" if schema == "new" else "gfx950",
    )[2]
    stored = long_values()
    names = [name for name in found if name.endswith("]")]
    assert len(names) > 200
    assert [found[name] for name in names] == [stored[name] for name in names]


def test_a_maximum_over_summed_dies_is_refused_or_marked_in_every_output():
    dump, values = data("compute/mi300x_long"), long_values()
    refusal = cli("derive", dump, *defs(), "-e", "VALUBusy")
    assert (
        refusal.status == 2
        and "only the sum of GRBM_GUI_ACTIVE" in refusal.err
        and "--estimate" in refusal.err
    )
    flags = (*defs(), "-e", "VALUBusy", "--estimate")
    line = derived(dump, *flags)[2]
    assert line["VALUBusy"] == pytest.approx(
        100 * values["SQ_ACTIVE_INST_VALU"] / 304 / (values["GRBM_GUI_ACTIVE"] / 8)
    )
    assert line["VALUBusy_estimated"] is True and "GRBM_GUI_ACTIVE_estimated" not in line
    assert "~" in cli("derive", dump, *flags, "-o", "run").out
    for command in (["show", "run", "--metric=VALUBusy"], ["diff", "run", "run", "--metric=VALUBusy"]):
        assert "~" in cli(*command).out
        assert all("estimated" in cli(*command, "--format", form).out for form in ("csv", "jsonl"))
    assert cli("derive", "run", "-er=2*VALUBusy", "--format=jsonl").lines[0]["r_estimated"]


def test_all_that_a_dump_allows_is_computed_and_the_rest_say_what_they_lack():
    (run,) = cli("derive", data("compute/mi300x_long"), *defs(), "--format=json").json["runs"]
    absent, values = run["meta"]["absent"], long_values()
    assert len(absent) + sum(column["kind"] == "metric" for column in run["registry"]) == 154
    assert absent["SALUBusy"] == "lacks SQ_INST_CYCLES_SALU" and "maximum is lost" in absent["VALUBusy"]
    assert absent["MeanOccupancyPerActiveCU"] == "lacks accumulate(SQ_LEVEL_WAVES,LOW_RES)"
    latency = derived(data("compute/mi300x_long"), *defs())[2]["VmemLatency"]
    assert latency == values["SQ_INST_LEVEL_VMEM_ACCUM"] / values["SQ_INSTS_VMEM"]


def test_what_summing_has_lost_is_refused():
    dump, values = data("compute/mi300x_long"), long_values()
    assert derived(dump, "-er=reduce(GRBM_COUNT,avr)")[2]["r"] == values["GRBM_COUNT"] / 8
    assert (
        derived(dump, "-er=reduce(2*SQ_WAVES+SQ_WAVE_CYCLES/4,sum)")[2]["r"]
        == 2 * values["SQ_WAVES"] + values["SQ_WAVE_CYCLES"] / 4
    )
    for formula in (
        "reduce(SQ_WAVES*SQ_WAVE_CYCLES,sum)",
        "reduce(SQ_WAVES+1,sum)",
        "select(SQ_WAVES,[DIMENSION_XCC=0])",
        "reduce(SQ_WAVES,sum,[DIMENSION_XCC])",
    ):
        assert "is lost" in cli("derive", dump, f"-er={formula}", "--estimate").err
    assert "is lost" in cli("derive", dump, "-er=SQ_WAVE_CYCLES/SQ_WAVES", "--dialect=amd").err
    assert "on totals" in cli("derive", dump, "-er=SQ_WAVE_CYCLES/SQ_WAVES").err


def test_one_die_needs_no_estimate_but_an_unknown_gpu_does():
    write("d.csv", "Index,KernelName,gpu-id,GRBM_COUNT\n0,k,1,80\n")
    assert cli("derive", "d.csv", "-er=reduce(GRBM_COUNT,max)").status == 2
    assert derived("d.csv", "-er=reduce(GRBM_COUNT,max)", "--arch=gfx90a")[0]["r"] == 80
    assert derived("d.csv", "-er=reduce(GRBM_COUNT,max)", "--const=num_xcc=8", "--estimate")[0]["r"] == 10


def test_incomplete_channels_are_refused():
    dump = data("compute/mi350_wide")
    for formula in (
        "reduce(TCC_HIT,sum)",
        "reduce(TCC_HIT,max)",
        "reduce(TCC_HIT+TCC_MISS,avr)",
        "select(TCC_HIT,[DIMENSION_XCC=0,DIMENSION_INSTANCE=14])",
    ):
        result = cli("derive", dump, f"-er={formula}", "--estimate")
        assert result.status == 2 and "missing channels" in result.err and "128" in result.err


def test_an_accumulated_reading_comes_from_its_own_file():
    found = derived(data("compute/mi200_wide"), "-er=reduce(accumulate(SQ_LEVEL_WAVES, HIGH_RES),sum)")
    assert found[0]["r"] == 44799316


def test_constants_come_from_the_agent_that_ran_the_kernel():
    lines = cli("derive", data("rocprofv3/gfx950"), "-ecus=CU_NUM", "-edies=num_xcc", "--format=jsonl").lines
    assert {(line["cus"], line["dies"]) for line in lines} == {(256, 8)}


def test_the_tree_shows_one_dispatch_whose_numbers_add_up():
    nodes = cli("derive", data("compute/mi200_wide"), *defs(), "--tree=EaRdLatency", "--format=jsonl").lines
    assert [(node["depth"], node["node"]) for node in nodes] == [
        (0, "EaRdLatency"),
        (1, "/"),
        (2, "TCC_EA_RDREQ_LEVEL_sum"),
        (2, "TCC_EA_RDREQ_sum"),
    ]
    assert nodes[0]["value"] == nodes[2]["value"] / nodes[3]["value"] == pytest.approx(888.454808)
    assert (
        "└ TCC_EA_RDREQ_sum" in cli("derive", data("compute/mi200_wide"), *defs(), "--tree=EaRdLatency").out
    )


def test_the_two_laplacian_kernels():
    files = [data(f"rocprof_v1/laplacian_kernel{number}.csv") for number in (1, 2)]
    assert Diff(*files).verdicts("FETCH_SIZE")["laplacian_kernel"] == "changed"
    assert Diff(*files).verdicts("WRITE_SIZE")["laplacian_kernel"] == "unchanged"
    first = cli("diff", *files).out.split("\n\n")[2].splitlines()
    assert first[0] == "laplacian_kernel"
    assert first[3].split()[:6] == ["FETCH_SIZE", "1.89", "GiB", "1.74", "GiB", "-8.30%"]


@pytest.mark.parametrize(
    "file",
    ["basic_counters.xml", "derived_counters.xml", "rocprof_v1/metrics.xml", "rocprof_v1/gfx_metrics.xml"],
)
def test_the_legacy_xml_is_refused(file):
    cli("derive", data("compute/mi200_wide"), "--defs", data(f"defs/{file}")).refuses(
        "legacy XML", "counter_defs.yaml"
    )


def test_a_stored_run_remembers_what_was_summed():
    dump = data("compute/mi300x_long")
    assert cli("derive", dump, "-eTA_x=2*SQ_WAVES", "-ew=SQ_WAVES/SQ_INSTS_VALU", "-o", "run").status == 0
    assert derived("run", "-er=reduce(TA_x,avr)")[2]["r"] == 2 * long_values()["SQ_WAVES"] / 32
    assert "is lost" in cli("derive", "run", "-er=reduce(w,sum)").err


def test_a_derived_percentage_is_no_summed_counter_and_a_descriptors_suffix_no_other_kernel():
    write("a.csv", "Index,KernelName,gpu-id,TA_UTIL\n0,k [clone .kd],1,40\n")
    write("b.csv", "Index,KernelName,gpu-id,TA_UTIL\n0,k,1,40\n")
    assert derived("a.csv", "-er=100-TA_UTIL", "--dialect=amd")[0]["r"] == 60
    assert Diff("a.csv", "b.csv").summary("TA_UTIL")["compared"] == 1
