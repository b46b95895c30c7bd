"""Say what the words in a column's heading suggest that it holds."""

import re

_TIMES = r".*time|duration|latency|elapsed"
_ANY_FIGURE = r"value|result|score"
_RATES = r"throughput|bandwidth|bw|rate|speed"
_STATISTICS = (
    r"mean|avg|average|median|min(imum)?|max(imum)?|(st)?d?dev(iation)?|std|sd|mad|(std)?err(or)?|p\d+|q[13]"
    r"|low(er|est)?|high(er|est)?|upper|ci|best|worst|th|percentile|iqr"
)
_QUALIFIERS = r"total|cpu|gpu|wall|real|user|sys|standard|geo|geomean|abs|of|the|t|lat|bound"
_OWN_UNIT = r"count|num|n|threads|steps?|pct|percent|%|ratio|rel(ative)?|[num]?s|[mu]?sec(ond)?s?|[kmg]i?b"
_SIZES = r"size|bytes|mem(ory)?|rss|heap|alloc(ated)?"
_MEASURED = r"[num]s|sec(ond)?s?|cycles|instructions|insts?|ticks|misses|faults"
_MEASURED += r"|rss|mem(ory)?|peak|[gmt]?flops|speedup"
_REPETITIONS = (
    r"runs?|rep(eat|etition|licate)?|iter(ation)?|trial|round|sample|seed|attempt|try|epoch|pid|timestamp"
)
_NUMBERING = r"i|id|no|nr|number|idx|#"
_AXES = (
    r"[nmk]|size|len(gth)?|seq(len)?|dims?|n?threads|workers|cores|procs|jobs|batch|width|height|depth|rows|cols"
    r"|elements|elems|param(eter)?|arg|block|tile|stride|unroll|level|scale|ctx|heads|tokens"
    r"|connections|clients|concurrency|steps|nodes|vertices|sparsity|density"
)


def takes_unit(heading: str, unit: str) -> bool:
    """Return whether a column of units, whose base is `unit`, belongs to the column with this heading."""
    words = _words(heading)
    kinds = f"{_ANY_FIGURE}|" + (_TIMES if unit.startswith("ns") else _SIZES if unit == "bytes" else _RATES)
    if unit == "bytes" and any(re.fullmatch(_SIZES, word) for word in words):
        return _has(words, f"{_STATISTICS}|{_ANY_FIGURE}")  # A bare `size` may well be that of the input.
    if _has(words, _OWN_UNIT):
        return False
    is_statistic = all(re.fullmatch(f"{_STATISTICS}|{_QUALIFIERS}", word) for word in words)
    return _has(words, kinds) or (is_statistic and _has(words, _STATISTICS))


def names_a_statistic(heading: str) -> bool:
    """Return whether a heading has a word such as `min` or `mean`, and none for a count or an axis."""
    words = _words(heading)
    return _has(words, _STATISTICS) and not _has(words, f"{_OWN_UNIT}|{_AXES}")


def names_a_measurement(heading: str) -> bool:
    """Return whether a heading is that of something measured, as `cpu_time` is and `time_steps` is not."""
    nouns = [word for word in _words(heading) if not re.fullmatch(f"{_STATISTICS}|{_QUALIFIERS}", word)]
    if not nouns:
        return bool(_words(heading))
    return _has(nouns[-1:], f"{_TIMES}|{_ANY_FIGURE}|{_RATES}|{_MEASURED}")


def names_a_repetition(heading: str) -> bool:
    """Return whether a heading, such as `run` or `trial_id`, says that the column numbers repeated runs."""
    words = _words(heading)
    return bool(words) and all(re.fullmatch(f"{_REPETITIONS}|{_NUMBERING}", word) for word in words)


def names_an_axis(heading: str) -> bool:
    """Return whether a heading is that of something that people sweep over, such as `N` or `batch_size`."""
    return _has(_words(heading), _AXES)


def _words(heading: str) -> list[str]:
    """Return the words of a heading in lower case: `maxThreads` and `Max threads` give the same."""
    return re.findall(r"[a-z]+\d*|[%#]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())


def _has(words: list[str], pattern: str) -> bool:
    """Return whether the regular expression `pattern` matches any of the words in full."""
    return any(re.fullmatch(pattern, word) for word in words)
