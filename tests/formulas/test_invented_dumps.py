"""Formulas on invented dumps and definitions. test_dumps.py does the like on real ones, from third parties."""

import pytest

from amd_inputs import CHANNELS, compute_folder, counters, definitions, hits, resident_waves
from support import cli, has, write

both_schemas = pytest.mark.parametrize("schema", ["list", "map"])


def derived(source, *flags):
    """Return the lines of `optstat derive` by the number of the dispatch."""
    lines = cli("derive", source, *flags, "--samples", "--format=jsonl").lines
    return {line["sample"]: line for line in lines}


def all_hits(dispatch):
    return sum(hits(dispatch, channel) for channel in range(CHANNELS))


@both_schemas
@pytest.mark.parametrize(("arch", "layout", "factor"), [("gfx90a", "wide", 1), ("gfx942", "long", 3)])
def test_definitions_are_computed_for_the_architecture_of_the_dump(schema, arch, layout, factor):
    lines = derived(compute_folder("dump", arch, layout), "--defs", definitions("defs.yaml", schema))
    assert list(lines) == [0, 1, 2]
    for dispatch, line in lines.items():
        given = counters(dispatch)
        has(
            line,
            WavesPerUnit=given["SQ_WAVES"] / 40,
            WaveLife=factor * given["SQ_WAVE_CYCLES"] / given["SQ_WAVES"],
            AllHits=all_hits(dispatch),
            HitsPerWave=pytest.approx(all_hits(dispatch) / given["SQ_WAVES"], rel=1e-12),
            Resident=resident_waves(dispatch) / 1000,
        )
        # One die has an exact maximum, and two dies have a second one to select from.
        is_one_die = arch == "gfx90a"
        assert line.get("TicksPerWave") == (
            given["GRBM_GUI_ACTIVE"] / given["SQ_WAVES"] if is_one_die else None
        )
        assert line.get("SecondDie[3]") == (None if is_one_die else hits(dispatch, 16 + 3))


@both_schemas
def test_what_cannot_be_computed_says_what_it_lacks(schema):
    dump = compute_folder("dump", "gfx942")
    (dump / "SQ_LEVEL_WAVES.csv").unlink()
    (run,) = cli("derive", dump, "--defs", definitions("defs.yaml", schema), "--format=json").json["runs"]
    absent = run["meta"]["absent"]
    assert absent.keys() == {"LdsTwice", "Resident", "TicksPerWave"}
    has(absent, LdsTwice="lacks SQ_INSTS_LDS", Resident="lacks accumulate(SQ_LEVEL_WAVES,HIGH_RES)")
    assert "maximum is lost" in absent["TicksPerWave"]
    descriptions = {column["name"]: column.get("description") for column in run["registry"]}
    assert "About WaveLife." in descriptions["WaveLife"]


@both_schemas
def test_a_dump_that_names_no_gpu_needs_arch_and_constants(schema):
    write("d.csv", "Index,KernelName,gpu-id,SQ_WAVES,SQ_WAVE_CYCLES\n0,k,1,8,20\n")
    defs = ("--defs", definitions("defs.yaml", schema))
    cli("derive", "d.csv", *defs).refuses("--arch", "gfx90a, gfx942")
    cli("derive", "d.csv", *defs, "--arch=gfx9").refuses("architecture 'gfx9'")
    has(derived("d.csv", *defs, "--arch=gfx90a", "--const=CU_NUM=16")[0], WaveLife=2.5, WavesPerUnit=0.5)
    has(derived("d.csv", *defs, "--arch=gfx942")[0], WaveLife=7.5)


@both_schemas
def test_a_formula_of_an_amd_file_is_in_amds_dialect_and_its_error_names_the_line(schema):
    formulas = {"Negated": {("gfx90a",): "2*-AllHits"}, "OverZero": {("gfx90a",): "reduce(SQ_WAVES,sum)/0"}}
    defs = definitions("defs.yaml", schema, formulas)
    command = (compute_folder("dump", "gfx90a"), "--defs", defs)
    (line,) = [number for number, text in enumerate(defs.read_text().splitlines(), 1) if "2*-" in text]
    refusal = cli("derive", *command, "-eNegated")
    assert refusal.status == 2 and f"defs.yaml:{line}: Negated" in refusal.err
    assert refusal.err.endswith("  2*-AllHits\n    ^\n")
    assert derived(*command, "-eOverZero")[0]["OverZero"] == 0


def test_the_sizes_of_the_gpu_come_from_sysinfo():
    flags = (
        "-ecus=CU_NUM",
        "-esimds=SIMD_NUM",
        "-eengines=SE_NUM",
        "-elanes=MAX_WAVE_SIZE",
        "-edies=num_xcc",
    )
    (line,) = cli("derive", compute_folder("dump", "gfx942"), *flags, "--format=jsonl").lines
    has(line, cus=40, simds=160, engines=4, lanes=64, dies=2)


def test_the_sizes_of_the_gpu_come_from_the_agent_that_ran_the_kernel():
    write(
        "out/7_agent_info.csv",
        "Logical_Node_Id,Agent_Type,Name,Simd_Count,Simd_Per_Cu,Num_Xcc\n"
        "0,CPU,host,0,0,1\n1,GPU,gfx90a,48,4,1\n2,GPU,gfx942,96,4,3\n",
    )
    write(
        "out/7_counter_collection.csv",
        "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value\n1,Agent 2,k,SQ_WAVES,60\n",
    )
    has(cli("derive", "out", "-ecus=CU_NUM", "-edies=num_xcc", "--format=jsonl").lines[0], cus=24, dies=3)
    assert derived("out", "--defs", definitions("defs.yaml", "list"))[1]["WavesPerUnit"] == 60 / 24


def test_channels_are_reduced_and_selected_by_die():
    formulas = {
        "busiest": "reduce(TCC_HIT,max)",
        "idlest": "reduce(TCC_HIT,min)",
        "typical": "reduce(TCC_HIT,avr)",
        "first_die": "select(reduce(TCC_HIT,sum,[DIMENSION_INSTANCE]),[DIMENSION_XCC=[0]])",
        "some": "reduce(select(TCC_HIT,[DIMENSION_INSTANCE=[0,2:3]]),sum)",
    }
    has(
        derived(compute_folder("dump", "gfx942"), *(f"-e{name}={text}" for name, text in formulas.items()))[
            1
        ],
        busiest=hits(1, 31),
        idlest=hits(1, 0),
        typical=all_hits(1) / 32,
        first_die=sum(hits(1, channel) for channel in range(16)),
        some=sum(hits(1, channel) for channel in (0, 2, 3, 16, 18, 19)),
    )


def test_a_stored_sum_stands_for_its_reduce():
    write("d.csv", "Index,KernelName,gpu-id,TCC_HIT_sum,TCC_MISS_sum\n0,k,1,30,12\n")
    assert derived("d.csv", "-er=reduce(TCC_HIT,sum)-2*reduce(TCC_MISS,sum)", "--dialect=amd")[0]["r"] == 6


@pytest.mark.parametrize(
    "formula",
    ["reduce(TCC_HIT,sum)", "reduce(TCC_HIT,max)", "select(TCC_HIT,[DIMENSION_XCC=1,DIMENSION_INSTANCE=4])"],
)
def test_a_missing_channel_is_not_taken_for_zero(formula):
    dump = compute_folder("dump", "gfx942", without=["TCC_HIT[20]"])
    result = cli("derive", dump, f"-er={formula}", "--estimate")
    assert result.status == 2 and "missing channels" in result.err and "32" in result.err


def test_a_maximum_over_summed_dies_is_refused_or_marked_as_an_estimate():
    dump = compute_folder("dump", "gfx942")
    flags = ("--defs", definitions("defs.yaml", "list"), "-e", "TicksPerWave")
    refusal = cli("derive", dump, *flags)
    assert (
        refusal.status == 2
        and "only the sum of GRBM_GUI_ACTIVE" in refusal.err
        and "--estimate" in refusal.err
    )
    has(derived(dump, *flags, "--estimate")[1], TicksPerWave=9000 / 2 / 400, TicksPerWave_estimated=True)
    assert "~" in cli("derive", dump, *flags, "--estimate", "-o", "run").out
    for command in (["show", "run"], ["diff", "run", "run"]):
        assert "~" in cli(*command, "--metric=TicksPerWave").out
        for output in ("csv", "jsonl"):
            assert "estimated" in cli(*command, "--metric=TicksPerWave", "--format", output).out
    assert cli("derive", "run", "-er=2*TicksPerWave", "--format=jsonl").lines[0]["r_estimated"]


def test_means_and_scaled_sums_of_summed_counters_are_exact_also_in_a_stored_run():
    dump = compute_folder("dump", "gfx942")
    flags = ("-eby_die=reduce(GRBM_GUI_ACTIVE,avr)", "-emixed=reduce(2*SQ_WAVES+SQ_WAVE_CYCLES/4,sum)")
    has(derived(dump, *flags)[0], by_die=6000 / 2, mixed=2 * 200 + 5000 / 4)
    assert (
        cli("derive", dump, "-etwice=2*SQ_WAVES", "-elife=SQ_WAVE_CYCLES/SQ_WAVES", "-o", "run").status == 0
    )
    assert derived("run", "-eby_engine=reduce(twice,avr)")[0]["by_engine"] == 2 * 200 / 4
    assert "is lost" in cli("derive", "run", "-er=reduce(life,sum)").err


@pytest.mark.parametrize(
    "formula",
    [
        "reduce(SQ_WAVES*SQ_WAVE_CYCLES,sum)",
        "reduce(SQ_WAVES+1,sum)",
        "select(SQ_WAVES,[DIMENSION_XCC=0])",
        "reduce(SQ_WAVES,sum,[DIMENSION_XCC])",
    ],
)
def test_what_summing_has_lost_is_not_even_estimated(formula):
    result = cli("derive", compute_folder("dump", "gfx942"), f"-er={formula}", "--estimate")
    assert result.status == 2 and "is lost" in result.err


def test_a_quotient_of_sums_is_computed_only_in_the_default_dialect():
    command = ("derive", compute_folder("dump", "gfx942"), "-er=SQ_WAVE_CYCLES/SQ_WAVES")
    result = cli(*command, "--samples", "--format=jsonl")
    assert [line["r"] for line in result.lines] == [5000 / 200, 4400 / 400, 9000 / 100]
    assert "on totals" in result.err
    assert "is lost" in cli(*command, "--dialect=amd").err


def test_the_tree_shows_the_dispatch_with_the_median_result():
    defs = definitions("defs.yaml", "map", {"Life": {("gfx90a",): "Cycles_sum/Waves_sum"}})
    write("d.csv", "Index,KernelName,gpu-id,Cycles_sum,Waves_sum\n0,k,1,10,10\n1,k,1,90,30\n2,k,1,40,5\n")
    nodes = cli("derive", "d.csv", "--defs", defs, "--arch=gfx90a", "--tree=Life", "--format=jsonl").lines
    # The medians of the two counters, 40 and 10, would not give the median result.
    assert [(node["depth"], node["node"], node["value"]) for node in nodes] == [
        (0, "Life", 3),
        (1, "/", 3),
        (2, "Cycles_sum", 90),
        (2, "Waves_sum", 30),
    ]
