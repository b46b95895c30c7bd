"""Typed access to the fields of a Run's meta. docs/store.md describes each of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from optstat.model.environment import Fact, texts_of, together


@dataclass(frozen=True)
class Meta:
    """A view of a Run's meta. Any input may write it, so a field of the wrong type counts as absent."""

    fields: Mapping[str, Any]

    @property
    def system(self) -> str:
        return str(self.fields.get("system", "run"))

    @property
    def position(self) -> int:
        """The index of this Run among the Runs that were measured or stored together, counted from 0.

        It is also 0 if no index is recorded.
        """
        return self._integer("position")

    @property
    def measurement(self) -> str | None:
        """The id of the benchmarking session that produced the Run, or None if none is recorded.

        Runs with the same id were timed in alternation, so their samples can be compared in pairs.
        """
        return self._label("measurement")

    @property
    def commit(self) -> str | None:
        return self._label("commit")

    @property
    def revision(self) -> str | None:
        """The name of the revision that `optstat build --rev` built, such as `worktree`, or else None."""
        return self._text("revision")

    @property
    def corpus(self) -> str | None:
        """The root folder of the sources that were compiled, or None if none is recorded."""
        return self._text("corpus")

    @property
    def artifacts(self) -> list[str]:
        """The files that `optstat build` compared, relative to the project. It is empty for any other Run."""
        return _texts(self.fields.get("artifacts"))

    @property
    def build_failure(self) -> str | None:
        """The end of the log of a side that `optstat build` could not build, or None for any other Run."""
        return self._text("build_failure")

    @property
    def unlike_base(self) -> list[str]:
        """The workloads of a revision that were timed, although they print or end otherwise than the base."""
        return _texts(self.fields.get("unlike_base"))

    @property
    def not_replayed(self) -> list[str]:
        """The modules of the corpus that `replay --only` left out. It is empty for a whole corpus."""
        return _texts(self.fields.get("not_replayed"))

    @property
    def records_edits(self) -> bool:
        """Whether the Run's recipe names the files that changed while they were being compiled."""
        return self.fields.get("records_edits") is True

    @property
    def absent_tables(self) -> dict[str, str]:
        """The tables that were asked for and could not be made, as a map from each name to the reason."""
        return self._texts_by_name("absent_tables")

    @property
    def summed_over(self) -> list[str]:
        """The modules or files whose LLVM statistics were added up. It is empty without such sums."""
        return _texts(self.fields.get("summed_over"))

    @property
    def command(self) -> str | None:
        return self._text("command")

    @property
    def compiler(self) -> str | None:
        """The first line of the compiler's `--version`."""
        return self._text("compiler")

    @property
    def detail(self) -> str | None:
        """A free-text remark on the system that was measured, or None if there is none."""
        return self._text("detail")

    @property
    def time(self) -> str | None:
        return self._text("time")

    @property
    def environment(self) -> dict[Fact, list[str]]:
        """What the input says of the machine and the build, with several texts where its runs differ.

        A fact that is not known is absent. The fields `host`, `workers`, `arch` and `architectures` fill in.
        """
        host = self._mapping("host") or {"name": self.fields.get("host")}
        if workers := _texts(self.fields.get("workers")):
            host = {"name": together(workers)}
        facts: dict[str, object] = {Fact.GPU_ARCH: self.arch}
        facts[Fact.TARGET] = together(_texts(self.fields.get("architectures")))
        stated = self._mapping("environment")
        if Fact.PLATFORM not in stated:  # Such an input has the kind of machine in place of its name.
            facts |= {
                Fact.HOST: host.get("name"),
                Fact.OS: host.get("system"),
                Fact.CPU_ARCH: host.get("machine"),
            }
        return {fact: texts for fact in Fact if (texts := texts_of(stated.get(fact, facts.get(fact))))}

    @property
    def cached(self) -> int:
        """How many compilations were skipped in making this Run, because their results were cached."""
        return self._integer("cached")

    @property
    def hash_scheme(self) -> str | None:
        """The name of the method by which the functions' code was hashed, or None if it is not recorded.

        The `code_hash` values of two Runs can be compared only if their methods are the same.
        """
        return self._label("hash_scheme")

    @property
    def has_only_sizes(self) -> bool:
        """Whether the Run's binaries were read with --sizes-only, and so were neither decoded nor hashed."""
        return self.fields.get("sizes_only") is True

    @property
    def mca_cpu(self) -> str | None:
        """The CPU that llvm-mca modelled."""
        return self._label("mca_cpu")

    @property
    def code_path(self) -> str | None:
        """The binary or folder that the Run was read from."""
        return self._text("code_path")

    @property
    def debug_files(self) -> list[str]:
        """The separate files from which the Run's binaries got symbols and sources."""
        return _texts(self.fields.get("debug_files"))

    @property
    def arch(self) -> str | None:
        """The architecture of the GPU, such as `gfx942`."""
        return self._label("arch")

    @property
    def constants(self) -> dict[str, Any]:
        """The properties of the device that formulas may use, by name."""
        return self._mapping("constants")

    @property
    def units_summed(self) -> dict[str, str] | None:
        """The GPU counters that were recorded only as totals, each with the hardware block that it counts.

        A GPU has many copies of a block, such as the L2 cache "TCC". `{"TCC_HIT": "TCC"}` means that only the
        sum of `TCC_HIT` over all the copies is known. The result is None if the metadata lacks this field.
        """
        return self._texts_by_name("units_summed") if "units_summed" in self.fields else None

    @property
    def formulas(self) -> dict[str, str]:
        """The formula of each derived metric as text, by the metric's name."""
        return self._texts_by_name("formulas")

    @property
    def formula_inputs(self) -> dict[str, list[str]]:
        """A map from the name of each metric that a formula computed to the metrics that the formula read."""
        return {name: _texts(inputs) for name, inputs in self._mapping("formula_inputs").items()}

    @property
    def one_capture(self) -> list[str]:
        """The names of the metrics whose samples all come from a single profiler recording.

        Statistical tests must not treat these samples as independent of each other.
        """
        return _texts(self.fields.get("one_capture"))

    @property
    def one_process(self) -> list[str]:
        """The metrics whose samples are repetitions inside a process, and so are not independent runs."""
        return _texts(self.fields.get("one_process"))

    @property
    def printed_means(self) -> list[str]:
        """The metrics whose mean the measuring tool prints, so that `show` gives it beside the median."""
        return _texts(self.fields.get("printed_means"))

    @property
    def samples_per_process(self) -> int | None:
        """How many consecutive samples of those metrics share a process, or None if all of them do."""
        return max(self._integer("samples_per_process"), 0) or None

    @property
    def layouts(self) -> list[list[int]]:
        """The layout in which each sample of running code was taken, by sample number, for each pooled run.

        A Run that is no pool has one such list. It is empty for a run that declares no layouts.
        """
        runs = self.fields.get("layouts")
        return [
            run
            if isinstance(run, list) and all(type(each) is int and 0 <= each < 2**29 for each in run)
            else []
            for run in (runs if isinstance(runs, list) else [])
        ]

    @property
    def is_relinked(self) -> bool:
        """Whether the Run's layouts were linked apart. If not, only their environments differ in size."""
        return self.fields.get("relinked") is True

    @property
    def exact_unless_varied(self) -> list[str]:
        """The metrics that are exact by nature, and noisy only because the samples of some rows differ."""
        return _texts(self.fields.get("exact_unless_varied"))

    @property
    def measured_once(self) -> list[str]:
        """The names of the metrics that are measured once for each build, such as compile time.

        Repeated runs of one build may all report the same value, which then counts as one sample.
        """
        return _texts(self.fields.get("measured_once"))

    @property
    def converted_units(self) -> list[str]:
        """The names of the metrics whose values were scaled to ns or bytes from the unit of their input."""
        return _texts(self.fields.get("converted_units"))

    @property
    def guessed_units(self) -> list[str]:
        """The names of the metrics that had a converted unit in some pooled runs, and no unit in others."""
        return _texts(self.fields.get("guessed_units"))

    def partial_totals(self, table: str, metric: str) -> list[float]:
        """Return each pooled run's sum of a metric over those rows of a table that only some runs have.

        The list is empty if the Run is no pool, has no such rows, or lacks a value of one of them.
        """
        by_metric = self._mapping("partial_totals").get(table)
        totals = by_metric.get(metric) if isinstance(by_metric, dict) else None
        is_valid = isinstance(totals, list) and all(type(total) in (int, float) for total in totals)
        return list(totals or ()) if is_valid else []

    @property
    def rows_are_systems(self) -> bool:
        """Whether the Run's rows are alternatives that are meant to be compared with each other.

        The commands in one hyperfine file are an example.
        """
        return bool(self.fields.get("rows_are_systems"))

    @property
    def columns_taken(self) -> str | None:
        """A sentence on which columns of a plain table became keys and which metrics, or else None."""
        return self._text("columns_taken")

    @property
    def pair_patterns(self) -> list[str]:
        """This side's regular expression of each `--pair`. Only the Runs inside a comparison have any."""
        return _texts(self.fields.get("pair_patterns"))

    @property
    def absent(self) -> dict[str, str]:
        """The metrics that could not be measured or computed, as a map from each name to the reason."""
        return self._texts_by_name("absent")

    @property
    def unreadable(self) -> dict[str, str]:
        """Return why each file of code in the input could not be read, by the file's name."""
        return self._texts_by_name("unreadable")

    @property
    def passed_over(self) -> list[str]:
        """Return a name for each part of the input that may hold results, and was left out of the tables."""
        return _texts(self.fields.get("passed_over"))

    @property
    def missed_by_functions(self) -> list[str]:
        """Return those of `passed_over` that only the functions lack, and that hide no byte of a file."""
        return _texts(self.fields.get("missed_by_functions"))

    @property
    def stripped(self) -> list[str]:
        """Return the modules that lack their symbols, or at least those of their local functions."""
        return _texts(self.fields.get("stripped"))

    @property
    def linked(self) -> list[str]:
        """Return the modules that are programs or libraries, and not objects that have yet to be linked."""
        return _texts(self.fields.get("linked"))

    @property
    def warnings(self) -> list[str]:
        return _texts(self.fields.get("warnings"))

    def _text(self, name: str) -> str | None:
        value = self.fields.get(name)
        return value if isinstance(value, str) else None

    def _label(self, name: str) -> str | None:
        """Return the metadata field `name` as text, even if it is a number. None means missing or empty."""
        value = self.fields.get(name)
        return None if value is None or value == "" else str(value)

    def _integer(self, name: str) -> int:
        value = self.fields.get(name)
        return value if type(value) is int else 0

    def _mapping(self, name: str) -> dict[str, Any]:
        value = self.fields.get(name)
        return dict(value) if isinstance(value, dict) else {}

    def _texts_by_name(self, name: str) -> dict[str, str]:
        return {key: str(value) for key, value in self._mapping(name).items()}


class _HasMeta(Protocol):
    @property
    def meta(self) -> Mapping[str, Any]: ...


def meta_of(run: _HasMeta) -> Meta:
    """Return a wrapper that offers the fields of a Run's metadata dictionary as typed properties."""
    return Meta(run.meta)


def layouts_meta(of_samples: Sequence[int], *, is_relinked: bool) -> dict[str, Any]:
    """Return the fields of a Run's meta that give the layout of each sample, or none without samples."""
    return {"layouts": [list(of_samples)], "relinked": is_relinked} if of_samples else {}


def gaps_meta(
    *,
    unreadable: Mapping[str, str] | None = None,
    passed_over: Iterable[str] = (),
    missed_by_functions: Sequence[str] = (),
    stripped: Iterable[str] = (),
) -> dict[str, Any]:
    """Return the fields of a Run's meta that say what its tables lack. Meta describes each of them.

    A field that is None or empty is left out. `missed_by_functions` are added to `passed_over`.
    """
    fields = {
        "unreadable": dict(unreadable or {}),
        "passed_over": list(dict.fromkeys([*passed_over, *missed_by_functions])),
        "missed_by_functions": list(dict.fromkeys(missed_by_functions)),
        "stripped": list(dict.fromkeys(stripped)),
    }
    return {name: value for name, value in fields.items() if value}


def merged_gaps(metas: Sequence[Meta]) -> dict[str, Any]:
    """Return the fields of `gaps_meta` for a Run that is made of several, and lacks what any of them does."""
    return gaps_meta(
        unreadable={name: why for meta in metas for name, why in meta.unreadable.items()},
        passed_over=(name for meta in metas for name in meta.passed_over),
        missed_by_functions=[name for meta in metas for name in meta.missed_by_functions],
        stripped=(name for meta in metas for name in meta.stripped),
    )


def _texts(value: object) -> list[str]:
    return [str(item) for item in value] if isinstance(value, list) else []
