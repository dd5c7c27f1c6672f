from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrtool._util import disk_buckets
from mrtool.model import equal_rows
from mrtool.model.equal_rows import EqualRows, entries_of
from mrtool.model.ragged import Ragged
from mrtool.model.row_keys import row_hashes

# Some keys differ only in their second half, or in the last bits of their first.
_KEYS = st.sampled_from([(0, 0), (0, 1), (1, 0), (2**63, 5), (2**64 - 1, 5)])
_RUNS = st.lists(st.lists(st.tuples(_KEYS, st.integers(0, 5)), max_size=60), max_size=4)


def found_among(runs, **options):
    with (
        mock.patch.object(disk_buckets, "_ENTRIES_IN_A_BUCKET", 16),
        mock.patch.object(equal_rows, "_ENTRIES_AT_ONCE", 50),
    ):
        equal = EqualRows(None, sum(map(len, runs)), **options)
        for number, run in enumerate(runs):
            keys = np.array([key for key, _ in run], np.uint64).reshape(-1, 2)
            equal.add(entries_of(keys, np.array([tag for _, tag in run], np.uint64)), number)
        return [group for entries, starts in equal for group in np.split(entries, starts[1:])]


@given(_RUNS, st.booleans())
def test_each_key_comes_once_with_all_its_rows_counted_in_order(runs, all_tags):
    groups, counts = found_among(runs, all_tags=all_tags), Counter()
    assert len(groups) == len({key for run in runs for key, _ in run})
    for group in groups:
        entries = group.tolist()
        assert len({entry[:2] for entry in entries}) == 1
        places = [(run, row) for *_, row, run, _ in entries]
        assert places == sorted(places)
        for high, low, tag, row, run, rows in entries:
            assert runs[run][row] == ((high, low), tag)
            counts[run, (high, low), tag if all_tags else None] += rows
        given_tags = dict.fromkeys(tag for run in runs for key, tag in run if key == entries[0][:2])
        assert set(list(given_tags)[:2]) <= set(group["tag"].tolist())
    assert counts == Counter(
        (n, key, tag if all_tags else None) for n, run in enumerate(runs) for key, tag in run
    )


@pytest.mark.parametrize("all_tags", [True, False])
def test_a_frequent_key_takes_few_entries(all_tags):
    (group,) = found_among([[((7, 7), 0 if all_tags else n) for n in range(10_000)]], all_tags=all_tags)
    assert len(group) <= 8
    assert group["rows"].sum() == 10_000


_VALUES = st.builds(
    lambda start, length, end: start + bytes(length) + end,
    st.sampled_from([b"", b"a"]),
    st.sampled_from([0, 1, 6, 7, 8, 15, 62, 63, 64, 200]),
    st.sampled_from([b"", b"a"]),
)


def hashed(rows):
    return list(map(tuple, row_hashes(list(map(Ragged.from_bytes, zip(*rows))), len(rows)).tolist()))


@given(st.lists(st.tuples(_VALUES, _VALUES), min_size=1, max_size=12))
def test_a_hash_follows_from_the_row_alone_and_tells_it_from_others(rows):
    rows += [row[::-1] for row in rows]
    hashes = hashed(rows)
    assert hashes == [hashed([row])[0] for row in rows]
    assert len(set(hashes)) == len(set(rows))


@pytest.mark.parametrize(
    "values", [np.arange(-16, 16), np.arange(32) << 59, np.append(np.arange(31.0), -0.0)]
)
def test_either_half_of_a_hash_tells_the_rows_of_a_grid_apart(values):
    columns = [Ragged.from_matrix(axis.reshape(-1)) for axis in np.meshgrid(values, values, values)]
    assert [len(np.unique(half)) for half in row_hashes(columns, 32**3).T] == [32**3] * 2
