"""Pair rows by what stays of a name when its mangling, signature, inline namespace or linkage changes."""

from functools import reduce

import numpy as np
import polars as pl

from optstat.compare.match.renames.kinds import PairedBy
from optstat.compare.match.renames.partners import Partners, beside, pair_frame
from optstat.compare.match.renames.versions import without_versions
from optstat.compare.match.row_identity import sharing
from optstat.model.text.name_parts import without_signature

_DEEPEST = 6  # passes that take brackets out of a name
_BRACKETS = r"<[^<>]*(?:<[^<>]*>[^<>]*)*>|\([^()]*\)"
# Most names consist of no more than a return type, a qualified name and parameters, none of them intricate.
_ARGUMENTS = reduce(lambda inner, _: rf"<(?:[^<>()]|{inner})*>", range(4), "<[^<>()]*>")
_RETURN_TYPE = rf"^(?:[[:word:]:*& ]|{_ARGUMENTS})* [*&]*"
_PARAMETERS = r"\([^()]*\)(?: const)?$"
_SIMPLE = rf"(?:{_RETURN_TYPE}|^)[[:word:]](?:[[:word:]:~]|{_ARGUMENTS})*{_PARAMETERS}|^[[:word:]:]+$"
# A class has up to three constructors or destructors that demangle alike. D0 also frees the object.
_VARIANT = pl.col("name").str.extract(r"^_Z.*([CD][0-5])[EIB]").alias("variant")
_IS_DELETING = _VARIANT.eq_missing("D0").alias("is_deleting")


def signature_free(names: pl.Series) -> pl.Series:
    """Return `without_signature` of each of the names, which `without_versions` has been applied to.

    Simple names are not parsed one by one, which would take as long as the rest of a diff.
    """
    is_simple = names.str.contains(_SIMPLE) & ~names.str.contains("operator| to | for | of ")
    hard = names.filter(~is_simple).unique()
    parsed = pl.Series(list(map(without_signature, hard.to_list())), dtype=pl.String)
    simple = names.str.replace(_PARAMETERS, "").str.replace(_RETURN_TYPE, "")
    return simple.zip_with(is_simple, names.replace(hard, parsed))


def with_stems(rows: pl.DataFrame) -> pl.DataFrame:
    """Return described rows with the `stem` of each name, which has nothing that looks like a version."""
    return rows.with_columns(stem=stems_of(rows.select(without_versions(pl.col("readable"))).to_series()))


def stems_of(names: pl.Series) -> pl.Series:
    """Return roughly the qualified name of each of some demangled names, without any brackets.

    That is quick to work out for a whole column, and names that differ in more than signature and template
    arguments hardly ever share it.
    """
    stems = names
    for _ in range(_DEEPEST):
        stems, earlier = stems.str.replace_all(_BRACKETS, ""), stems
        if stems.equals(earlier):
            break
    stems = stems.str.replace(r"(?: const| volatile| &+| noexcept)+$", "")
    return stems.str.replace(r"^.*[ *&]([^ *&])", "${1}")


def pair_by_names(partners: Partners, frames: list[pl.DataFrame]) -> None:
    """Pair rows by their demangled names, then without inline namespaces, and then without signatures.

    `frames` has each side's rows as `with_stems` returns them. A rule passes over names that it cannot tell
    apart, such as two overloads that both changed.
    """
    frames = [frame.with_columns(_VARIANT, _IS_DELETING) for frame in sharing(frames, "stem")]
    _pair_on(partners, frames, PairedBy.DEMANGLED, "readable")
    frames = sharing(list(partners.still_left(frames)), "stem")
    if not frames[0].height:
        return
    plain = without_versions(pl.col("readable"), partners.ordinary_namespaces)
    frames = [frame.with_columns(plain=plain) for frame in frames]
    pairs = _pair_on(partners, frames, PairedBy.SIGNATURE, "plain")
    left = [each.with_columns(unsigned=signature_free(each["plain"])) for each in partners.still_left(frames)]
    pairs = pl.concat([pairs, _pair_on(partners, left, PairedBy.SIGNATURE, "unsigned")])
    pairs = beside(pairs, frames, "linkage", "place")
    # Statics of two files that both builds have are two functions, even if both are called `helper`.
    is_static = pl.all_horizontal(pl.col("base_linkage", "head_linkage") == "local")
    partners.remove(pairs.filter(is_static, pl.col("base_place") != pl.col("head_place")))


def _pair_on(partners: Partners, frames: list[pl.DataFrame], way: PairedBy, spelling: str) -> pl.DataFrame:
    """Pair the rows that agree in the column `spelling`, and return the pairs. Their module breaks ties."""
    pairs = [pair_frame(np.zeros(0), np.zeros(0))]
    for others in (("variant",), ("variant", "place"), ("is_deleting",), ("is_deleting", "place")):
        frames = sharing(list(partners.still_left(frames)), spelling)
        if not frames[0].height:
            break
        pairs.append(partners.pair_equal(frames, way, spelling, *others))
    return pl.concat(pairs)
