"""Mixing the rows of several inputs by weight."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mrtool._util.display import brief, counted
from mrtool.errors import DataError, UsageError
from mrtool.model.chunks import Chunk, Item, Task
from mrtool.pipeline.contract import WHOLE, Plan, Request

_FEWEST_ROWS_IN_A_CHUNK = 64


def mixed(
    plan: Plan, inputs: Mapping[str, Sequence[Task]], weights: str | Sequence[float], request: Request
) -> Plan:
    """The plan in which each named input gives its share of the rows. The size of a task is its rows."""
    shares = _shares(weights, len(inputs))
    total = request.limit or plan.total or 0
    random = np.random.default_rng(request.seed)
    tasks: list[Task] = []
    lines, repeats_rows = [], False
    for (name, own), quota in zip(inputs.items(), _quotas(shares, total)):
        sizes = [task.size for task in own]
        if not sum(sizes):
            raise DataError(f"{name} has no row, so it cannot give a share of them. Leave it out.")
        # No row is taken again before all others have been, so none is favoured by more than once.
        times, extra = divmod(quota, sum(sizes))
        for task, drawn in zip(own, random.multivariate_hypergeometric(sizes, extra).tolist()):
            if rows := times * task.size + drawn:
                tasks.append(Task(partial(_repeated, task, times, drawn, int(random.integers(2**63))), rows))
        lines.append(_describe(name, sum(sizes), quota, total))
        repeats_rows |= quota > sum(sizes)
    return replace(
        plan,
        parts={WHOLE: tasks},
        total=total,
        metadata=replace(plan.metadata, settings=replace(plan.metadata.settings, weights=shares)),
        summarize=lambda _counts: lines,
        is_mixture=True,
        repeats_rows=repeats_rows,
    )


def _shares(given: str | Sequence[float], sets: int) -> list[float]:
    """The share of each set, from weights such as `0.7,0.3` or `7,3`."""
    try:
        weights = [float(weight) for weight in (given.split(",") if isinstance(given, str) else given)]
    except (ValueError, TypeError):
        weights = []
    if not (weights and min(weights) > 0 and math.isfinite(sum(weights))):
        raise UsageError(f"--weights takes numbers above 0, like 0.7,0.3; not {brief(given)}.")
    if len(weights) != sets:
        raise UsageError(
            f"--weights has {counted(len(weights), 'number')} for {counted(sets, 'input')}. Give one for each."
        )
    return [weight / sum(weights) for weight in weights]


def _quotas(shares: Sequence[float], total: int) -> list[int]:
    """Whole numbers of rows that add up to `total`. The largest remainders are rounded up."""
    exact = np.array(shares) * total
    quotas = np.floor(exact).astype(np.int64)
    quotas[np.argsort(quotas - exact, kind="stable")[: total - quotas.sum()]] += 1
    return [int(quota) for quota in quotas]


def _repeated(task: Task, times: int, extra: int, seed: int) -> Iterator[Item]:
    """Each row of a task `times` times, and `extra` of them once more."""
    copies = np.full(task.size, times)
    copies[np.random.default_rng(seed).choice(task.size, extra, replace=False)] += 1

    def repeat(chunk: Chunk) -> Iterator[Chunk]:
        nonlocal copies
        ends, copies = np.cumsum(copies[: len(chunk)]), copies[len(chunk) :]
        step = max(len(chunk), _FEWEST_ROWS_IN_A_CHUNK)
        for start in range(0, ends[-1], step):
            yield chunk.take(np.searchsorted(ends, np.arange(start, min(start + step, ends[-1])), "right"))

    return task.convert(repeat)


def _describe(name: str, rows: int, quota: int, total: int) -> str:
    times, extra = divmod(quota, rows)
    if not times:
        fate = f"{rows - quota:,} of its {rows:,} ({1 - quota / rows:.1%}) are left out"
    elif quota == rows:
        fate = "each of its rows is taken once"
    else:
        more = f", and {extra:,} of them once more" if extra else ""
        fate = f"its {rows:,} are repeated {quota / rows:,.2f} times: each is taken {counted(times, 'time')}{more}"
    return f"{name} gives {counted(quota, 'row')} ({quota / total:.1%}); {fate}."
