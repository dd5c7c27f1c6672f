"""The commands that findings offer."""

from mrtool import inspect
from mrtool._util.shell import quoted_for_windows
from tests.inspection.support import only, token_rows, uncast
from tests.support.files import write_set
from tests.support.shell import shell_words


def test_the_fix_for_a_repaired_set_does_not_aim_at_that_set(cli, tmp_path):
    path = uncast(tmp_path, "int32", ids=[row[:5] for row in token_rows()])
    cli(*shell_words(only(inspect(path), "interleaved-zeros").fix)[1:])
    cli(*shell_words(only(inspect("repaired"), "variable-shape").fix)[1:])
    assert inspect("repaired-again").schema["ids"]["shape"] == [5]


def test_a_path_within_a_sentence_is_quoted(tmp_path):
    (path,) = write_set(tmp_path / "a; b" / "x.mr").paths
    report = inspect(path, schema={"ids": {"type": "bytes"}, "other": {"type": "int32"}})
    fixes = [found.fix for found in report.findings if found.code == "schema-mismatch"]
    quoted = f'"{path}"'
    assert [quoted in fix for fix in fixes] == [True, True]


def test_quoting_for_windows():
    words = [r"C:\data\x.mr", "R&D.mr", "x{shard}.mr", "a b"]
    assert list(map(quoted_for_windows, words)) == [r"C:\data\x.mr", '"R&D.mr"', '"x{shard}.mr"', '"a b"']
