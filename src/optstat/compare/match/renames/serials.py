"""Pair the rows whose names hold a serial number, which shifts when another is added in front of them.

A *family* is the rows whose names differ only in such numbers, as the lambdas of one function do.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from optstat.compare.match.renames.by_name import signature_free, stems_of, with_stems
from optstat.compare.match.renames.kinds import PairedBy
from optstat.compare.match.renames.partners import NO_PARTNER, Partners, beside
from optstat.compare.match.renames.similarity import similar_pairs
from optstat.compare.match.renames.sketched_code import SketchedCode
from optstat.compare.match.renames.versions import without_versions
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, pair_unique, sharing
from optstat.compare.match.spellings import LAMBDA
from optstat.model.catalog import traits_of
from optstat.model.table import ROW

# These names say nothing but a number, so that not even their order is an identity.
_ANONYMOUS = r"^_?(?:OUTLINED_FUNCTION_|outlined_ir_func_|__unnamed_|anon\.[0-9a-f]+\.)[\d_.]+$"
_UNNAMED_TYPES = rf"{LAMBDA}|'unnamed\d*'|\._anon_\d+|<lambda_[0-9a-f]+>"
# Each pattern has the number with what marks it as a serial one. The first group is kept.
_NUMBERS = (
    r"(\{[a-z: -]+)#\d+",  # Rust's closures, impls and constants
    r"(\.(?:func|gowrap|deferwrap)|-range|\.\.stmp_|·dwrap·)\d+\b",  # Go's closures and temporaries
    r"(^_?(?:OUTLINED_FUNCTION_|outlined_ir_func_|__unnamed_|__tcf_|GCC_except_table)|__anon_)\d[\d_]*",
    r"(_block_invoke)_\d+",
    r"()(?:\.\d+)+$",  # gcc's `count.0` and `CSWTCH.12`, and LLVM's second `__cxx_global_var_init`
)
_SERIAL = "|".join([_UNNAMED_TYPES, *_NUMBERS])
# LLVM gives the first of these no number.
_FIRST = r"^_?(?:__cxx_global_(?:var_init|array_dtor)|\.omp_outlined\.)$|_block_invoke$|\.omp_outlined$"
# Only a symbol has a linkage. In a name from elsewhere, a number such as that of `layer.1` may well be meant.
HAS_SERIAL = pl.col("readable").str.contains(f"{_SERIAL}|{_FIRST}") & pl.col("linkage").is_not_null()
# To overrule numbers that seem not to have shifted, a guess must be this good.
_CONVINCING = (pl.col("score") >= 0.8) & (pl.col("lead") >= 0.2)
_SAME_NUMBER = pl.col("base_readable") == pl.col("head_readable")
_FAMILY = "family"
_IS_ANONYMOUS = pl.col("readable").str.contains(_ANONYMOUS)


def pair_serials(partners: Partners, sketched: Callable[[], SketchedCode | None]) -> None:
    """Pair the members of each family anew, whatever matching by name made of their numbers.

    Members of the same code are paired first. Those between two such pairs are paired in their order, if both
    sides have equally many and no likeness speaks against it. Any others are paired only by their likeness.
    `sketched` gives the sketches, if there are any.
    """
    if not all("linkage" in table.columns for table in partners.tables):
        return
    frames = _unsettled_families(partners)
    if not all(frame.height for frame in frames):
        return
    by_name = beside(partners.pairs(), frames, "content", "readable", _FAMILY)
    doubtful = by_name.filter((pl.col("base_content") != pl.col("head_content")).fill_null(True))
    partners.remove(doubtful)
    moved = _pair_same_content(partners, frames)

    left = [
        frame.with_columns(stem=pl.when(~_IS_ANONYMOUS).then(_FAMILY))
        for frame in partners.still_left(frames)
    ]
    code = sketched() if all(frame.height for frame in left) else None
    alike = similar_pairs(code, left, _FAMILY) if code else moved.clear().with_columns(score=0.0, lead=0.0)
    alike = beside(alike, frames, "readable", _FAMILY, "is_anonymous")
    shifted = pl.concat(
        [
            _families_with_other_names(frames),
            beside(moved, frames, _FAMILY)["base_family"],
            alike.filter(~_SAME_NUMBER, _CONVINCING)["base_family"],
        ]
    )
    is_shifted = pl.col("base_family").is_in(shifted.implode())
    partners.add(doubtful.filter(~is_shifted), None)
    alike = alike.filter(is_shifted)

    in_order = _in_order(partners, frames, alike)
    partners.add(alike, PairedBy.GUESS)
    partners.add(alike.filter(_SAME_NUMBER, ~pl.col("base_is_anonymous")), None)
    partners.add(in_order, PairedBy.SIGNATURE)
    partners.add(beside(in_order, frames, "readable").filter(_SAME_NUMBER), None)


def without_serials(rows: pl.DataFrame) -> pl.DataFrame:
    """Return described rows with no serial number in their `stem`, which is null if it has nothing else."""
    numbered = with_stems(
        rows.filter(HAS_SERIAL).with_columns(_without_numbers(pl.col("readable")), is_anonymous=_IS_ANONYMOUS)
    )
    numbered = numbered.with_columns(pl.when(~pl.col("is_anonymous")).then("stem")).drop("is_anonymous")
    return pl.concat([rows.filter(~HAS_SERIAL), numbered])


def _unsettled_families(partners: Partners) -> list[pl.DataFrame]:
    """Return each side's described rows that are in a family whose numbers may have shifted.

    They have their `family`, their `content` and `is_anonymous`, and are sorted by their numbers.
    """
    contents = _contents(partners)
    has_partner = [of != NO_PARTNER for of in partners.of]
    is_settled = [np.zeros(len(flags), bool) for flags in has_partner]
    new = np.flatnonzero(has_partner[1])
    new = new[
        (contents[0].gather(partners.of[1][new]) == contents[1].gather(new)).fill_null(False).to_numpy()
    ]
    is_settled[0][partners.of[1][new]] = is_settled[1][new] = True

    def numbered(side: int, rows: np.ndarray) -> pl.DataFrame:
        table = partners.tables[side]
        readable = table.info("demangled").gather(rows).fill_null(table.info("name").gather(rows))
        names = pl.DataFrame(
            {"readable": readable.cast(pl.String), "linkage": table.info("linkage").gather(rows)}
        )
        rows = rows[names.select(HAS_SERIAL.fill_null(False)).to_series().to_numpy()]
        ordinary = partners.ordinary_namespaces if len(rows) else None
        return partners.described(side, rows).with_columns(
            _without_numbers(without_versions(pl.col("readable"), ordinary)).alias(_FAMILY),
            content=contents[side].gather(rows),
            is_anonymous=_IS_ANONYMOUS,
            has_partner=has_partner[side][rows],
        )

    usable = [partners.usable(side) for side in (0, 1)]
    unsettled = [numbered(side, rows[~is_settled[side][rows]]) for side, rows in enumerate(usable)]
    if not all(frame.height for frame in unsettled):
        return unsettled
    is_wanted = pl.col(_FAMILY).is_in(pl.concat(frame[_FAMILY] for frame in unsettled).implode())
    frames = [
        pl.concat([unsettled[side], numbered(side, rows[is_settled[side][rows]]).filter(is_wanted)])
        for side, rows in enumerate(usable)
    ]
    # The only lambda of a function has no number that could shift.
    open_rows = (
        frame.filter(pl.col(_FAMILY).is_duplicated() | ~pl.col("has_partner") | "is_anonymous")
        for frame in frames
    )
    is_wanted = pl.col(_FAMILY).is_in(pl.concat(frame[_FAMILY] for frame in open_rows).implode())
    frames = [frame.filter(is_wanted) for frame in frames]
    frames = sharing([frame.with_columns(stem=stems_of(frame[_FAMILY])) for frame in frames], "stem")
    frames = [frame.with_columns(signature_free(frame[_FAMILY])) for frame in frames]

    # Each file numbers its own statics.
    is_spread = (pl.col("place").n_unique().over(_FAMILY) > 1) & pl.col("linkage").ne_missing("comdat")
    spread = pl.concat(frame.filter(is_spread)[_FAMILY] for frame in frames)
    place = pl.when(pl.col(_FAMILY).is_in(spread.implode())).then("place")
    order = (
        pl.col("readable")
        .str.extract_all(_SERIAL)
        .list.eval(pl.element().str.extract(r"(\d+)").cast(pl.Int64, strict=False).fill_null(-1))
    )
    return [
        frame.with_columns(
            pl.concat_str(_FAMILY, place, separator="\n", ignore_nulls=True), order=order
        ).sort(_FAMILY, "order", ROW)
        for frame in frames
    ]


def _contents(partners: Partners) -> list[pl.Series]:
    """Return for each side's rows what shows one unchanged: its `code_hash`, or else its size."""
    size = traits_of(partners.tables[1].name).columns[0].name
    columns = [table.info("code_hash" if partners.has_hashes else size) for table in partners.tables]
    return columns if columns[0].dtype == columns[1].dtype else [each.cast(pl.String) for each in columns]


def _without_numbers(readable: pl.Expr) -> pl.Expr:
    """Return an expression for a name without its serial numbers, and one word for any unnamed type."""
    for number in _NUMBERS:
        readable = readable.str.replace_all(number, "${1}")
    return readable.str.replace_all(_UNNAMED_TYPES, "lambda")


def _pair_same_content(partners: Partners, frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Pair the members of a family that have the same code, or without hashes the same size. Return them.

    Several that are the same can stand for each other, and are paired in their order.
    """
    identity = ("content", _FAMILY)
    way = PairedBy.CODE if partners.has_hashes else PairedBy.SIGNATURE
    return partners.pair_equal(frames, way, *identity, pl.int_range(pl.len()).over(identity).alias("repeat"))


def _families_with_other_names(frames: list[pl.DataFrame]) -> pl.Series:
    """Return the families in which one side has a name that the other lacks, and the anonymous ones."""
    counts = [frame.group_by(_FAMILY, "readable", "is_anonymous").len() for frame in frames]
    return pl.concat(counts).filter(pl.struct(pl.all()).is_unique() | pl.col("is_anonymous"))[_FAMILY]


def _in_order(partners: Partners, frames: list[pl.DataFrame], alike: pl.DataFrame) -> pl.DataFrame:
    """Return pairs of the members that are left between the same two paired ones, in their order.

    Such a gap is passed over unless both sides have equally many members in it, each with a number of its
    own, and none of them is like another row than its partner would be. `alike` has the likenesses.
    """
    gaps = []
    for side, frame in enumerate(frames):
        rows = frame[ROW].to_numpy()
        partner = partners.of[side][rows]
        in_head = pl.when(pl.Series(partner != NO_PARTNER)).then(
            pl.Series(rows if side else partner).cast(pl.Int64)
        )
        gap = [_FAMILY, "before", "after"]
        gaps.append(
            frame.with_columns(in_head=in_head)
            .with_columns(
                before=pl.col("in_head").forward_fill().over(_FAMILY),
                after=pl.col("in_head").backward_fill().over(_FAMILY),
            )
            .filter(pl.col("in_head").is_null(), ~pl.col("is_anonymous"))
            .filter(pl.col("order").hash().n_unique().over(gap) == pl.len().over(gap))
            .select(
                ROW, gap=pl.struct(*gap, pl.len().over(gap)).hash(), rank=pl.int_range(pl.len()).over(gap)
            )
        )
    pairs = beside(pair_unique(*gaps), gaps, "gap")
    others = alike.join(pairs, on=[BASE_ROW, HEAD_ROW], how="anti")
    is_contradicted = pl.any_horizontal(
        pl.col(row).is_in(others[row].implode()) for row in (BASE_ROW, HEAD_ROW)
    )
    return pairs.filter(~is_contradicted.any().over("base_gap")).select(BASE_ROW, HEAD_ROW)
