"""A folder of a bucket as the destination."""

from __future__ import annotations

from collections.abc import Mapping, Set

from mrtool._util.progress import progress_bar
from mrtool.format.index import INDEX_SUFFIX
from mrtool.relocation.placeholders import put_placeholder
from mrtool.relocation.plans import shards_of
from mrtool.relocation.receivers import Difference, Holdings, Receiver
from mrtool.storage.base import Content, files_at_once, holds, in_parallel
from mrtool.storage.bucket import NotStoredError
from mrtool.storage.local import file_content


class ToBucket(Receiver):
    """A bucket cannot rename. Old indexes go first and new ones come last, so no state in between passes for a set."""

    def compare(self) -> Difference:
        store = self._destination.store
        return Holdings(self._plans, self._destination, self._job).difference(
            self._found.place,
            lambda shard, entry: holds(store, entry, self._data(shard)),
            lambda shard, entry: holds(store, entry, self._index(shard)),
        )

    def transfer(self, difference: Difference) -> None:
        # Building an index may fail, so that is done before anything is removed.
        self._indexes(difference)
        data = {shard.key: self._data(shard) for shard in difference.data}
        unlinked_shards = shards_of(plan for plan in self._plans if plan.found.unlinked)
        unlinked = {shard.key for shard in unlinked_shards if shard.key in data}
        self._clear(difference, written_over=unlinked | (difference.unlinked.keys() & data.keys()))
        # They go in order, because a gap in the numbers would cut the placeholders off from shards that stay.
        for key in sorted(unlinked):
            put_placeholder(self._destination.store, key, data[key])
        self._send("Uploading", data, unlinked)

    def commit(self, difference: Difference) -> None:
        self._send("Uploading indexes", self._indexes(difference), unlinked=set())

    def _indexes(self, difference: Difference) -> dict[str, Content]:
        return {shard.index_key: self._index(shard) for shard in (*difference.data, *difference.indexes)}

    def _send(self, label: str, files: Mapping[str, Content], unlinked: Set[str]) -> None:
        store = self._destination.store

        def send(key: str) -> None:
            try:
                store.write(key, files[key], advance)
            except NotStoredError:
                if key in unlinked:
                    put_placeholder(store, key, files[key])
                raise

        total = sum(content.size for content in files.values())
        with progress_bar(label, total, show=self._job.progress) as advance:
            in_parallel(send, files, files_at_once(files.values(), self._job.access.workers))

    def _clear(self, difference: Difference, written_over: Set[str]) -> None:
        """Remove what is replaced, in such a way that no smaller set of unlinked shards is ever left."""
        store, workers, unlinked = self._destination.store, self._job.access.workers, difference.unlinked
        in_parallel(store.delete, [key + INDEX_SUFFIX for key in difference.replaced], workers)
        in_parallel(lambda key: put_placeholder(store, key, file_content(unlinked[key])), unlinked, workers)
        doomed = [key for key in difference.replaced if key not in written_over]
        in_parallel(store.delete, [key for key in doomed if key not in unlinked], workers)
        for key in sorted(unlinked.keys() & doomed, reverse=True):
            store.delete(key)
