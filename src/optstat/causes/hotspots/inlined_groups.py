"""Group each function that one side inlined with the callers that took over its cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from optstat.causes.hotspots.call_graphs import CallGraph
from optstat.causes.hotspots.costs import Costs

_LEAST_WEIGHT = 0.001  # A function with a smaller part of the whole moves nothing that a report would show.
_MOST_LOOKED_AT = 200  # functions, since each is disassembled twice
_DEEPEST_INLINING = 6
_LEAST_FALL = 0.1  # A callee that lost less of its own cost was not inlined where it matters.
_LEAST_TAKEN = 0.02  # A caller that gained less of what the callee lost is not among those that took it.
_CLEAR_GAIN = 0.25  # A caller that gained this much of it took it over, even if its code did not grow.
_LEAST_GAIN = 0.1  # Where sizes are unknown, the callers together must have gained this much of it.
_NOISE_LEVEL = 0.05
# A group may not have both more members and a larger part of the whole than this.
_MANY_MEMBERS, _LARGE_WEIGHT = 6, 0.5


@dataclass(frozen=True)
class Inlining:
    """An Inlining says that the base (`side` 0) or the head (1) has a copy of `callee` in each of `callers`.

    The functions are given by their places in the profile. It `is_guess` unless the side has no code for the
    callee at all, and the callers grew: fewer calls could also come from merged branches, or from an edit.
    """

    callee: int
    callers: tuple[int, ...]
    side: int
    is_guess: bool


@dataclass
class Group:
    """A Group is a set of functions whose costs are shown as one, with the inlining that joins them."""

    members: list[int]
    inlinings: list[Inlining] = field(default_factory=list)


def inlined_groups(names: Sequence[str], costs: Costs, graph: CallGraph | None) -> list[Group]:
    """Divide the functions `names` of one workload into groups, so that no cost moves between two groups.

    Most groups have one member, as all do without a `graph`. The inlining that moved most is taken first.
    Once a group would hold much of the program, a further callee stays by itself, and its group only records
    where it went.
    """
    weights = costs.weights
    group_of = {place: Group([place]) for place in range(len(names))}
    found = (
        [inlining for side in (0, 1) for inlining in _inlinings(names, costs, graph, side)] if graph else []
    )
    for inlining in sorted(found, key=lambda each: -abs(costs.changes[each.callee])):
        joined = {id(group_of[place]): group_of[place] for place in (inlining.callee, *inlining.callers)}
        members = [place for group in joined.values() for place in group.members]
        # One caller with all its callees is a single function on the other side, however large it is.
        inlinings = [inlining, *(each for group in joined.values() for each in group.inlinings)]
        hosts = {place for each in inlinings for place in each.callers}.intersection(members)
        if len(hosts) > 1 and len(members) > _MANY_MEMBERS and weights[members].sum() > _LARGE_WEIGHT:
            group_of[inlining.callee].inlinings.append(inlining)
        else:
            group_of |= dict.fromkeys(members, Group(members, [*inlinings[1:], inlining]))
    return list({id(group): group for group in group_of.values()}.values())


def _inlinings(names: Sequence[str], costs: Costs, graph: CallGraph, side: int) -> list[Inlining]:
    """Find the functions whose cost moved into their callers, as the base (0) or head (1) inlined them."""
    hottest = np.argsort(-costs.weights, kind="stable")[:_MOST_LOOKED_AT].tolist()
    hot = {names[place]: place for place in hottest if costs.weights[place] >= _LEAST_WEIGHT}
    own, other = costs.means[side], costs.means[1 - side]
    gains = own - other
    fallen = {name for name, place in hot.items() if -gains[place] > _LEAST_FALL * other[place]}

    callers_of: dict[int, dict[int, bool | None]] = {}
    for name in filter(graph.may_differ, hot):
        # A piece has no code on the other side to be larger than.
        hosts = {name: graph.is_larger(name, side)} | dict.fromkeys(_pieces(name, side, graph))
        running = {hot[host]: hosts[host] for host in hosts if host in hot and own[hot[host]]}
        for lost_call in sorted(_lost_calls(name, side, fallen, graph) & fallen):
            callers_of.setdefault(hot[lost_call], {}).update(running)

    inlinings = []
    for callee, larger in callers_of.items():
        is_gone = not graph.has(names[callee], side)
        if graph.has(names[callee], 1 - side) and (takers := _takers(callee, larger, costs, side)):
            grew = {larger[place] for place in takers}
            is_sure = is_gone and True in grew and None not in grew
            inlinings.append(Inlining(callee, tuple(takers), side, not is_sure))
    return inlinings


def _pieces(caller: str, side: int, graph: CallGraph) -> list[str]:
    """Return the callees of `caller` in the base (0) or head (1) that the other side probably inlined.

    The other side has no code for these pieces, and its `caller` is larger. They matter where `f` calls `g`
    and `g` calls `h`: if one compiler inlines `g` into `f`, and the other `h` into `g`, then the cost of `h`
    moves into `g`, although it is `f` that no longer calls `h`.
    """
    if not graph.is_larger(caller, 1 - side):
        return []
    return [callee for callee in graph.calls(caller, side) or () if not graph.has(callee, 1 - side)]


def _takers(callee: int, larger: Mapping[int, bool | None], costs: Costs, side: int) -> list[int]:
    """Return the fewest callers whose gain in the base (0) or the head (1) covers what `callee` lost there.

    `larger` has the callers that call it less on that side, and says whether their code is larger there.
    It has None where the sizes cannot be compared.
    """
    own = costs.means[side]
    gains = own - costs.means[1 - side]
    lost = -gains[callee]
    # A call that is new in the source leaves its caller no larger and no dearer on the side without it.
    able = [
        place
        for place, is_larger in larger.items()
        if is_larger is not False
        or gains[place] > max(_CLEAR_GAIN * lost, costs.margin([place], _NOISE_LEVEL))
    ]
    takers: list[int] = []
    for place in sorted(able, key=lambda place: -gains[place]):
        if gains[takers].sum() < lost and gains[place] >= _LEAST_TAKEN * lost:
            takers.append(place)
    if None in larger.values():
        return takers if gains[takers].sum() >= _LEAST_GAIN * lost else []
    if able and not takers and not own[callee]:  # Its work was optimised away.
        return [max(able, key=own.__getitem__)]
    return takers


def _lost_calls(caller: str, side: int, fallen: set[str], graph: CallGraph) -> set[str]:
    """Return what `caller` calls less often in the base (0) or the head (1) than on the other side.

    An inlined callee brings its own calls along, so any of those that do not appear count too. A callee is
    followed in that way only if the side has no code for it, or if it is among those whose cost has `fallen`.
    """
    kept, made = graph.calls(caller, side), graph.calls(caller, 1 - side)
    if kept is None or made is None:
        return set()
    lost = set[str]()
    for _ in range(_DEEPEST_INLINING):
        fewer = {callee for callee, count in made.items() if kept[callee] < count * (1 - graph.slack)}
        fresh = fewer - lost - {caller}
        lost |= fresh
        for callee in fresh:
            if callee in fallen or not graph.has(callee, side):
                made = made + (graph.calls(callee, 1 - side) or Counter())
    return lost
