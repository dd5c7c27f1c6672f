"""Speed, memory and detection rates. See docs/performance.md.

Both sides of a row are measured in the same run. They take turns, with inputs in the page cache, and are checked to
hold the same rows. A time is the median of five runs, unless its case in `cases.py` asks for another number.

MindSpore gets the fastest of several batch sizes and shard counts, with and without `parallel_writer`. mrtool runs
with its defaults, so its times include checksums and `fsync`. Commands and the `*ToMR` classes are timed as whole
processes. Calls of `Writer`, FileWriter, FileReader, MindDataset and full `inspect` are timed without imports or the
making of rows. MnistToMR stores lossy JPEG, so there only the labels and each class's mean image are compared.

Each module says what is special about its jobs.
"""
