"""Write invented counter dumps of AMD's tools, and definitions in both of AMD's YAML schemas.

The layouts are the tools' own; all names of derived counters, formulas and values are made up.
"""

import yaml

from support import write

# Each GPU has 40 compute units, 4 shader engines and 32 cache channels. The gfx942 spreads them over two dies.
DIES = {"gfx90a": 1, "gfx942": 2}
CHANNELS = 32
HARDWARE = ("GRBM_GUI_ACTIVE", "SQ_WAVES", "SQ_WAVE_CYCLES", "SQ_LEVEL_WAVES", "SQ_INSTS_LDS", "TCC_HIT")
# The formula of each derived counter, for each list of architectures.
FORMULAS = {
    "WavesPerUnit": {("gfx90a", "gfx942"): "reduce(SQ_WAVES,sum)/CU_NUM"},
    "WaveLife": {
        ("gfx90a",): "reduce(SQ_WAVE_CYCLES,sum)/reduce(SQ_WAVES,sum)",
        ("gfx942",): "3*reduce(SQ_WAVE_CYCLES,sum)/reduce(SQ_WAVES,sum)",
    },
    "AllHits": {("gfx90a", "gfx942"): "reduce(TCC_HIT,sum)"},
    "HitsPerWave": {("gfx90a", "gfx942"): "AllHits/reduce(SQ_WAVES,sum)"},
    "TicksPerWave": {("gfx90a", "gfx942"): "reduce(GRBM_GUI_ACTIVE,max)/reduce(SQ_WAVES,sum)"},
    "Resident": {("gfx90a", "gfx942"): "reduce(accumulate(SQ_LEVEL_WAVES,HIGH_RES),sum)/1000"},
    "LdsTwice": {("gfx90a", "gfx942"): "2*reduce(SQ_INSTS_LDS,sum)"},
    "SecondDie[3]": {("gfx942",): "select(TCC_HIT,[DIMENSION_XCC=[1],DIMENSION_INSTANCE=[3]])"},
}


def hits(dispatch, channel):
    """Return the TCC_HIT of one channel. No two channels or dispatches have the same."""
    return 1000 * dispatch + channel * channel


def counters(dispatch):
    """Return the counters of dispatch 0, 1 or 2 by name. SQ_INSTS_LDS was not collected."""
    channels = sorted(range(CHANNELS), key=str)  # The tool does not write them in numeric order either.
    return {
        "GRBM_GUI_ACTIVE": (6000, 9000, 7000)[dispatch],
        "SQ_WAVES": (200, 400, 100)[dispatch],
        "SQ_WAVE_CYCLES": (5000, 4400, 9000)[dispatch],
        **{f"TCC_HIT[{channel}]": hits(dispatch, channel) for channel in channels},
    }


def resident_waves(dispatch):
    """Return what the hardware accumulated of SQ_LEVEL_WAVES in a dispatch."""
    return 70_000 + 500 * dispatch


def write_csv(path, rows):
    """Write dictionaries with the same keys as a CSV file, and return its path."""
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    return write(path, "".join(",".join(map(str, line)) + "\n" for line in lines))


def compute_folder(folder, arch, layout="wide", *, without=()):
    """Write a folder of rocprofiler-compute with three dispatches of the kernel `scale`, and return it.

    `layout` is "wide" (a column for each counter) or "long" (a row for each). `without` names counters to leave out.
    """
    system = {"gpu_arch": arch, "cu_per_gpu": 40, "simd_per_cu": 4, "se_per_gpu": 4, "wave_size": 64}
    write_csv(f"{folder}/sysinfo.csv", [system | {"num_xcd": DIES[arch], "total_l2_chan": CHANNELS}])
    rows, levels = [], []
    for dispatch in range(3):
        launch = {"Dispatch_ID": dispatch, "Kernel_Name": "scale", "GPU_ID": 0, "Grid_Size": 512}
        launch |= {"Start_Timestamp": 1000 * dispatch + 5, "End_Timestamp": 1010 * dispatch + 305}
        values = {name: value for name, value in counters(dispatch).items() if name not in without}
        if layout == "wide":
            rows.append(launch | values | {"wave_size_1": 64, "Kernel_ID_1": 9})
        else:
            rows += [
                launch | {"Counter_Name": name, "Counter_Value": value} for name, value in values.items()
            ]
        levels.append(launch | {"SQ_ACCUM_PREV_HIRES": resident_waves(dispatch)})
    write_csv(f"{folder}/SQ_LEVEL_WAVES.csv", levels)
    return write_csv(f"{folder}/pmc_perf.csv", rows).parent


def definitions(path, schema, formulas=FORMULAS):
    """Write the hardware counters and `formulas` in AMD's "list" schema of 2025 or "map" schema of 2024."""
    entries = {
        name: {tuple(DIES): {"block": name.partition("_")[0], "event": event}}
        for event, name in enumerate(HARDWARE)
    }
    for name, variants in formulas.items():
        entries[name] = {architectures: {"expression": text} for architectures, text in variants.items()}
    if schema == "map":
        document = {
            name: {
                "description": f"About {name}.",
                "architectures": {"/".join(names): fields for names, fields in variants.items()},
            }
            for name, variants in entries.items()
        }
    else:
        listed = [
            {
                "name": name,
                "description": f"About {name}.",
                "properties": [],
                "definitions": [
                    {"architectures": list(names), **fields} for names, fields in variants.items()
                ],
            }
            for name, variants in entries.items()
        ]
        document = {"rocprofiler-sdk": {"counters-schema-version": 1, "counters": listed}}
    return write(path, yaml.safe_dump(document, sort_keys=False))
