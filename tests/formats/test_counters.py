import csv
import gzip
import re
from pathlib import Path

import pytest

from amd_inputs import CHANNELS, compute_folder, counters, hits, resident_waves
from support import Diff, cli, data_file, has, shared, write


def data(name):
    return shared(f"counters/data/{name}")


def samples(source):
    return cli("show", source, "--samples", "--format=jsonl").lines


def shown(source):
    return cli("show", source, "--format=jsonl").lines


def test_every_value_of_every_amd_dump_is_read():
    files = [
        path
        for pattern in ("*counter_collection.csv", "pmc_perf.csv", "laplacian*")
        for path in data("").rglob(pattern)
    ]
    assert len(files) == 12
    for path in files:
        found = {}
        for line in samples(path):
            channel = 16 * line.get("DIMENSION_XCC", 0) + line.get("DIMENSION_INSTANCE", 0)
            suffix = f"[{channel}]" * ("DIMENSION_INSTANCE" in line)
            found |= {(line["name"], line["sample"], name + suffix): value for name, value in line.items()}
        for row in csv.DictReader(path.read_text().splitlines()):
            label = (
                row.get("Kernel_Name") or row["KernelName"],
                int(row.get("Dispatch_Id") or row.get("Dispatch_ID") or row["Index"]),
            )
            wide = {
                name: text
                for name, text in row.items()
                if re.match("(SQC?|T[ACD][CP]?|CP.|SPI|GRBM|FETCH|WRITE)_", name)
            }
            cells = {row["Counter_Name"]: row["Counter_Value"]} if "Counter_Name" in row else wide
            assert cells and all(found[*label, name] == float(text) for name, text in cells.items())
        assert not [name for _, _, name in found if re.match("(?i)obj|wave_size|kernel_id", name)]


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("arch", ["gfx90a", "gfx942"])
def test_every_value_of_an_invented_rocprofiler_compute_folder_is_read(arch, layout):
    lines = samples(compute_folder("dump", arch, layout))
    totals = [line for line in lines if "DIMENSION_INSTANCE" not in line]
    assert [line["sample"] for line in totals] == [0, 1, 2]
    for dispatch, line in enumerate(totals):
        has(line, **{name: value for name, value in counters(dispatch).items() if "[" not in name})
        has(line, name="scale", Grid_Size=512, duration_ns=300 + 10 * dispatch)
        assert line["SQ_LEVEL_WAVES_ACCUM"] == resident_waves(dispatch)
        assert not {"wave_size_1", "Kernel_ID_1"} & line.keys()
    by_channel = {
        (line["sample"], line.get("DIMENSION_XCC"), line["DIMENSION_INSTANCE"]): line["TCC_HIT"]
        for line in lines
        if "DIMENSION_INSTANCE" in line
    }
    assert by_channel == {
        (dispatch, *(divmod(channel, 16) if arch == "gfx942" else (None, channel))): hits(dispatch, channel)
        for dispatch in range(3)
        for channel in range(CHANNELS)
    }


def test_rocprof_v1_gives_counters_settings_and_durations():
    header = "Index,KernelName,gpu-id,queue-id,pid,grd,wave_size,sig,obj,FETCH_SIZE,BeginNs,EndNs\n"
    for name, kibibytes in (("a.csv", 2048.5), ("b.csv", 1024.25)):
        write(name, f'{header}3,"blur(int, int)",1,0,77,640,64,0x0,0x7f00,{kibibytes},100,175\n')
    (line,) = samples("a.csv")
    has(line, name="blur(int, int)", sample=3, FETCH_SIZE=2048.5, grd=640, duration_ns=75)
    assert not {"obj", "sig", "pid", "wave_size"} & line.keys()
    has(Diff("a.csv", "b.csv").summary("FETCH_SIZE"), unit="KiB", geomean=pytest.approx(0.5))


LONG = """Dispatch_Id,Agent_Id,Process_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp
1,Agent 1,7,"f(a, b)",SQ_WAVES,1500.5,100,130
2,Agent 2,7,"f(a, b)",SQ_WAVES,3,200,210
1,Agent 1,7,"f(a, b)",TA_BUSY_avr,2.5e-01,100,130
"""


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeffMy run\n\n" + text.replace("\n", "\r\n,,,,,,,\r\n\r\n"),
        lambda text: text.replace("\n", "\r").replace("Kernel_Name", "KERNEL_NAME"),
        lambda text: re.sub(",(?! )", ";", text).replace("1500.5", "1.500,5").replace("2.5e", "2,5e"),
        lambda text: re.sub(",(?! )", "\t", text).replace("1500.5", "1,500.5"),
    ],
)
def test_a_dump_as_people_save_it(saved):
    Path("d.csv").write_bytes(saved(LONG).encode())
    Path("d.gz").write_bytes(gzip.compress(saved(LONG).encode()))
    first, second = samples("d.csv")
    has(first, name="f(a, b)", sample=1, SQ_WAVES=1500.5, TA_BUSY_avr=0.25, duration_ns=30)
    has(second, sample=2, SQ_WAVES=3, TA_BUSY_avr=None)
    assert samples("d.gz") == [first, second]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LONG.replace(",3,", ",many,"), "d.csv:3: 'Counter_Value' is 'many'"),
        (LONG[:-10], "d.csv:4: has 6 fields and the header 8"),
        (LONG.replace('"f(a, b)",SQ_WAVES,3', "f(a, b),SQ_WAVES,3"), "d.csv:3: has 9 fields"),
        (LONG.replace(",210", ",210,5"), "d.csv:3: has 9 fields"),
        (LONG.replace("TA_BUSY_avr", "SQ_WAVES"), "d.csv:4: SQ_WAVES is given twice"),
        (LONG.replace(",200,", ",soon,"), "d.csv:3: 'Start_Timestamp'"),
        (LONG.replace("\n1,", "\n,", 1), "d.csv:2: 'Dispatch_Id' is empty"),
        (LONG.splitlines()[0], "holds no dispatch"),
        ("Index;KernelName;gpu-id;X\n0;k;1;1,500\n", "d.csv:2: 'X' is '1,500'"),
    ],
)
def test_a_damaged_dump_names_its_line(text, cause):
    cli("show", write("d.csv", text)).refuses(cause)


def test_a_folder_merges_passes_and_keeps_processes_apart():
    write("out/pmc_1/7_counter_collection.csv", LONG)
    write("out/pmc_2/8_counter_collection.csv", LONG.replace("SQ_WAVES", "SQ_INSTS").replace(",7,", ",8,"))
    write("out/pmc_2/9_counter_collection.csv", "")
    assert [(line["SQ_WAVES"], line["SQ_INSTS"]) for line in samples("out")] == [(1500.5, 1500.5), (3, 3)]
    write("two.csv", LONG + '1,Agent 1,9,"f(a, b)",SQ_WAVES,8,100,130\n')
    assert [line["SQ_WAVES"] for line in samples("two.csv")] == [1500.5, 3, 8]


def test_a_dump_is_a_profile_too_and_splits_by_device():
    write("d.csv", LONG)
    has(cli("profile", "d.csv", "--format=jsonl").lines[0], total_ns=40, calls=2)
    assert [
        line["SQ_WAVES"] for line in cli("show", "d.csv", "--by=name,device", "--format=jsonl").lines
    ] == [1500.5, 3]


def test_nsight_computes_details_pages():
    has(shown(data("ncu/details_preamble.log"))[0], Duration=406240, **{"Memory Throughput": 21.68})
    has(shown(data("ncu/details_scaled_units.csv"))[0], Duration=23420, **{"dram__bytes_read.sum": 3350000})
    (line,) = shown(data("ncu/details_thousands.csv"))
    rows = [
        r
        for r in csv.DictReader(data("ncu/details_thousands.csv").read_text().splitlines())
        if re.match(r"\d", r["Metric Value"])
    ]
    for r in rows:
        assert line.get(f"{r['Section Name']}: {r['Metric Name']}", line[r["Metric Name"]]) == float(
            r["Metric Value"].replace(",", "")
        )
    assert "Memory Workload Analysis: Memory Throughput" in line
    assert (
        "flop_count_sp.sum"
        in cli("show", data("ncu/details_scaled_units.csv"), "--format=json").json["runs"][0]["meta"][
            "absent"
        ]
    )


def test_a_details_page_with_advice_a_label_in_two_sections_and_a_metric_without_value():
    header = (
        '"ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value","Rule Name","Rule Type"'
    )
    rows = [
        '"Overview","Duration","us","2.25",',
        '"Overview","Traffic","%","12.5",',
        '"Overview","","","","Bottleneck","OPT"',
        '"Memory","Traffic","byte/second","1,234,567.5",',
        '"Memory","Spills","inst","n/a",',
    ]
    write(
        "k.log",
        "".join([f"==PROF== Connected\nresult: 3, 4\n{header}\n", *(f'"0","k",{row}\n' for row in rows)]),
    )
    (line,) = shown("k.log")
    has(line, name="k", Duration=2250, Traffic=12.5, **{"Memory: Traffic": 1234567.5})
    assert "Spills" in cli("show", "k.log", "--format=json").json["runs"][0]["meta"]["absent"]


def test_a_raw_page_equals_a_details_page_in_other_units():
    launch = '"1","app","h","""r"" ","k(int, int)","1","7","(1, 1, 1)","(2, 1, 1)","0","9.0"'
    header = '"ID","Process ID","Process Name","Host Name","thread Domain:Push/Pop_Range","Kernel Name","Context","Stream","Block Size","Grid Size","Device","CC"'
    metrics = {
        "gpu__time_duration.sum": ("usecond", "1,100.5", "ms", "1.1005"),
        "read": ("Kbyte", "8.192000", "byte", "8,192"),
        "rate": ("Gbyte/s", "1.5", "byte/second", "1,500,000,000"),
        "clock": ("cycle/nsecond", "1.2", "Mhz", "1,200"),
    }
    units, values = (",".join(f'"{m[place]}"' for m in metrics.values()) for place in (0, 1))
    write(
        "raw.csv",
        f'==PROF== Connected\nsaid "hi\n{header},{",".join(metrics)}\n{"," * 12}{units}\n"0",{launch},{values}\n',
    )
    rows = "".join(f'"0",{launch},"S","{name}","{m[2]}","{m[3]}",\n' for name, m in metrics.items())
    write(
        "details.csv",
        f'{header},"Section Name","Metric Name","Metric Unit","Metric Value","Rule Name","Rule Type"\n{rows}',
    )
    assert shown("raw.csv") == shown("details.csv")
    has(shown("raw.csv")[0], read=8192, rate=1.5e9, clock=1.2e9, **{"gpu__time_duration.sum": 1100500})
    assert [entry["compared"] for entry in Diff("raw.csv", "details.csv").comparison["summary"]] == [1] * 4


def test_nsight_computes_charts_and_instances():
    header = '"ID","Kernel Name","Section Name","Body Item Label","Metric Name","Metric Unit","Metric Value"'
    rows = [
        '"Compute","","SM Busy","%","5"',
        '"Compute","Active","FMA","%","2.83"',
        '"Compute","Executed","FMA","%","1.57"',
        '"Roofline","Single","sm__cycles.avg","cycle","1,200"',
        '"Roofline","Double","sm__cycles.avg","cycle","1,200"',
        '"Source","Lines","inst__executed","inst","1,012 (5; 1,007)"',
        '"Source","Lines","inst__branches","inst","3 (16 (+0): 1; 32 (+16): 2)"',
    ]
    text = "".join([f"{header}\n", *(f'"0","k",{row}\n' for row in rows)])
    (line,) = shown(write("all.csv", text))
    has(line, **{"SM Busy": 5, "Active: FMA": 2.83, "Executed: FMA": 1.57, "sm__cycles.avg": 1200})
    has(line, inst__executed=1012, inst__branches=3)
    at_odds = write("odds.csv", text.replace("1,200", "1,300", 1))
    cli("show", at_odds).refuses("odds.csv:6", "'sm__cycles.avg' is given twice")
    misread = write("mixed.csv", text.replace("1,012 (", "1.012,5 ("))
    cli("show", misread).refuses("mixed.csv:7", "'1.012,5' is not a number")


def test_a_raw_page_of_unitless_metrics_with_an_nvtx_column():
    header = '"ID","Kernel Name","Id:Domain:Start/Stop_Range","device__attribute_pci_domain_id","n"'
    (line,) = shown(write("raw.csv", f'{header}\n"","","","",""\n"0","k","7","3","1"\n'))
    has(line, device__attribute_pci_domain_id=3)
    assert "Id:Domain:Start/Stop_Range" not in line
    cli("show", write("bare.csv", f'{header}\n"0","k","7","3","1"\n')).refuses("bare.csv:2", "line of units")


def test_nsight_computes_other_files_say_how_to_export():
    summary = (
        '"Process ID","Kernel Name","Invocations","Section Name","Metric Name","Metric Unit","Minimum","Maximum"\n'
        '"7","k","2","Compute","SM Busy","%","3","4"\n'
    )
    cli("show", write("summary.csv", summary)).refuses("leave out --print-summary")
    cli("show", write("k.ncu-rep", "NVR\0\2\0\0\0")).refuses("ncu --import FILE --csv")


def test_perfs_reference_files():
    (line,) = shown(data_file("perf/stat.csv"))
    has(line, **{"task-clock": 108290000, "page-faults": 332, "software/config=2,period=1000/": 332})
    assert "cycles" not in line
    has(shown(data_file("perf/stat.jsonl"))[0], **{"task-clock": 105135229, "duration_time": 227384243})
    has(shown(data_file("perf/stat_repeat.csv"))[0], **{"page-faults": 330, "page-faults_samples": None})
    has(shown(data_file("perf/stat_repeat.jsonl"))[0], **{"context-switches": 9})
    assert [line["page-faults"] for line in samples(data_file("perf/stat_interval.csv"))] == [74, None, 0]
    lines = cli(
        "derive", data_file("perf/stat_repeat.csv"), "-er=`page-faults`/`context-switches`", "--format=jsonl"
    ).lines
    has(lines[0], r=330 / 9, r_samples=None)


def test_perf_by_cpu_shared_counters_and_appended_runs():
    write("cpus", "CPU0;5;;cycles:u;10;50.00;;\n;;;;;0.5;stalls\nCPU1;7;;cycles:u;10;100.00;;\n")
    assert [(line["name"], line["cycles:u"], line["cycles:u_estimated"]) for line in shown("cpus")] == [
        ("CPU0", 5, True),
        ("CPU1", 7, True),
    ]
    write("cores", "     1.000000001,S0-D0-C0,2,9,,faults,10,100.00,,\n")
    has(shown("cores")[0], name="S0-D0-C0", faults=9)
    write("runs", "".join(f"# started on now\n\n{count},,faults,10,100.00,,\n" for count in (4, 9, 5)))
    has(shown("runs")[0], faults=5, faults_samples=3)
    cli("show", write("cut", "1,,faults,10,100.00,,\n2,,cyc")).refuses("cut:2: not a line of perf stat")


def test_passes_meet_on_the_same_device_whatever_their_numbers():
    header = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value\n"
    write("out/1/counter_collection.csv", header + "1,0,k,A,1\n1,1,k,A,100\n")
    write("out/2/counter_collection.csv", header + "1,1,other,B,7\n2,1,k,B,100\n2,0,k,B,1\n")
    assert [(line["A"], line["B"]) for line in samples("out")] == [(1, 1), (100, 100), (None, 7)]
    assert "1 dispatch had no partner" in cli("show", "out").err
    assert "cut short" in cli("show", write("cut.csv", header + "1,0,k,A,12")).err


def test_perf_runs_that_were_appended_from_standard_error():
    write(
        "runs",
        "".join(f"{n},,faults,10,100.00,,\n{n}0,,cycles,10,100.00,,\n3 tests passed\n" for n in (4, 9, 5)),
    )
    has(shown("runs")[0], faults=5, cycles=50, cycles_samples=3)


@pytest.mark.parametrize("stamp", ["1.50021E+14", '"1,50021e+14"', "150021000000000"])
def test_timestamps_that_a_spreadsheet_rounded_give_no_duration(stamp):
    header = "Dispatch_ID,Kernel_Name,GPU_ID,SQ_WAVES,Start_Timestamp,End_Timestamp"
    write("p.csv", f"{header}\n0,k,2,64,{stamp},{stamp}\n1,k,2,64,150021123456789,150021123456800\n")
    result = cli("show", "p.csv", "--format=jsonl")
    has(result.lines[0], SQ_WAVES_samples=2, duration_ns=11, duration_ns_samples=1)
    assert "1 dispatch without a duration: the timestamps were rounded" in result.err


@pytest.mark.parametrize(
    "line",
    [
        '{{"counter-value" : "{0}.000", "unit" : "", "event" : "{2}", "cgroup" : "{1}", "pcnt-running" : 100.00}}',
        "{0},,{2},{1},5000,100.00,,",
    ],
)
@pytest.mark.parametrize("event", ["instructions:u", "cpu/event=0x3c,umask=0/"])
def test_each_cgroup_of_perf_stat_has_its_own_count(line, event):
    write("s", "".join(line.format(*cells, event) + "\n" for cells in ((1000, "web/a"), (9000, "db"))))
    has(cli("show", "s", "--format=jsonl").lines[0], **{f"{event},web/a": 1000, f"{event},db": 9000})
