"""Speed, memory and detection rates. `python -m benchmarks.run --help` says how to run the jobs of `jobs.py`.

A job has an input and several sides: mrtool's command, its Python call, and the rivals. mrtool gets only the options
that the work needs, so its times include all checks, checksums and `fsync`.

- Each run is a new process, with its input in the page cache and earlier writes flushed.
- The sides take turns. Each runs three times, or until it has taken three seconds, and its best figures count.
- A time is that of the whole process, except in the functions that use `timed`. These leave out imports, and the
  loading of rows that a program would have in memory.
- Memory is the peak resident size of the largest process, workers included.
- Of several rivals or settings, the fastest is shown.
- A side that fails, or gives another number of rows than expected, fails its job.

`damage.py`, `detection.py` and `contracts.py` measure the detection rates of docs/tested.md.
"""
