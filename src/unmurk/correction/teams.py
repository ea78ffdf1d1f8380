"""Several threads inside one kernel, sharing each of its loops.

Every member of a team runs the whole kernel, and does its work only in loops like

    for row in shared_range(team, rows):

Each loop's items are cut into shares, and a member takes any share that is free. The
loop ends when all are done. So nobody waits for a worker that is busy elsewhere: one
that comes late finds the shares gone, and touches nothing.

numba's own parallel loops do not survive being entered from two threads.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core.imputils import RefType, iternext_impl
from numba.core.types.common import SimpleIteratorType
from numba.extending import lower_builtin, models, register_model
from numpy.typing import NDArray

from unmurk.correction.vectors import INT, Emitter, operation, part
from unmurk.correction.workers import pool, workers_for_this_item

# The counters that all members share, and one member's own.
Team = tuple[NDArray[np.int64], NDArray[np.int64]]

_SHARES_EACH = 4
_DONE, _TAKEN = 0, 8
_FIRST_SHARE, _LOOP, _TRIED, _ITEM, _END = range(5)
_SPINS_BEFORE_YIELDING = 20_000

if sys.platform == "win32":
    _yielding = ctypes.windll.kernel32.SwitchToThread
else:
    _yielding = ctypes.CDLL(None).sched_yield
binding.add_symbol("unmurk_yield", ctypes.cast(_yielding, ctypes.c_void_p).value)


def as_team(work: Callable[[Team], None], most: int) -> None:
    """Call `work(team)` here and on idle workers, on `most` threads at most."""
    size = max(1, min(workers_for_this_item(), most))
    shared = np.zeros(_TAKEN + (size * _SHARES_EACH if size > 1 else 1), np.int64)

    def team(member: int) -> Team:
        return shared, np.array([member * _SHARES_EACH, 1, 0, 0, 0], np.int64)

    invited = [pool().submit(work, team(member)) for member in range(1, size)]
    work(team(0))
    for future in invited:
        future.cancel()


class _SharedRange(SimpleIteratorType):
    def __init__(self, team: Any) -> None:
        self.parts = team, types.intp
        super().__init__("shared_range", types.intp)


@register_model(_SharedRange)
class _SharedRangeModel(models.StructModel):
    def __init__(self, manager: Any, kind: _SharedRange) -> None:
        members = [("team", kind.parts[0]), ("count", types.intp)]
        super().__init__(manager, kind, members)  # type: ignore[no-untyped-call]


@operation(lambda team, count: _SharedRange(team))
def shared_range(code: Emitter) -> Any:
    """shared_range(team, count): this member's part of `range(count)`."""
    found = code.context.make_helper(code.builder, code.result_kind)
    found.team, found.count = code.values[0], code.number(1)
    return found._getvalue()


def _step(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    found = context.make_helper(builder, signature.args[0], values[0])
    item = context.compile_internal(
        builder,
        _next_item,
        types.intp(*signature.args[0].parts),
        [found.team, found.count],
    )
    result.set_valid(builder.icmp_signed(">=", item, item.type(0)))
    result.yield_(item)


lower_builtin("iternext", _SharedRange)(iternext_impl(RefType.UNTRACKED)(_step))


def _next_item(team: Team, count: int) -> int:
    own = team[1]
    own[_ITEM] += 1
    return int(own[_ITEM]) if own[_ITEM] < own[_END] else _next_share(team, count)


@part
def _next_share(team: Team, count: int) -> int:
    shared, own = team
    shares = len(shared) - _TAKEN
    if own[_END]:
        _add(shared, _DONE, 1)
    while own[_TRIED] < shares:
        # Each starts with the same part of the picture, which its cache still holds.
        share = (own[_FIRST_SHARE] + own[_TRIED]) % shares
        own[_TRIED] += 1
        if _raise_to(shared, _TAKEN + share, own[_LOOP]) < own[_LOOP]:
            first, end = count * share // shares, count * (share + 1) // shares
            if first < end:
                own[_ITEM], own[_END] = first, end
                return int(first)
            _add(shared, _DONE, 1)
    spins = 0
    while _read(shared, _DONE) < own[_LOOP] * shares:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            _yield()
    own[_LOOP] += 1
    own[_TRIED] = own[_END] = 0
    return -1


def _atomic(name: str) -> Any:
    @operation(lambda array, place, value: types.int64)
    def change(code: Emitter) -> Any:
        value = code.number(2, types.int64)
        return code.builder.atomic_rmw(name, code.address(0, 1), value, "seq_cst")

    return change


# Each returns the value as it was.
_add, _raise_to = _atomic("add"), _atomic("max")


@operation(lambda array, place: types.int64)
def _read(code: Emitter) -> Any:
    return code.builder.load_atomic(code.address(0, 1), "acquire", 8)


@operation(lambda: types.void)
def _yield(code: Emitter) -> None:
    code.call("unmurk_yield", INT)
