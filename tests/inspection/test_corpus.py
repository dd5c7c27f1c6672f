"""Sets written by real MindSpore releases, and MindSpore's own old test files."""

import json

import pytest

from mrtool import inspect, repair
from mrtool.checks.findings import CODES
from tests.inspection.support import faults
from tests.support.corpus import case_names, copy_case, unordered
from tests.support.files import snapshot
from tests.support.judge import assert_same_rows, mindspore_rows
from tests.support.needs import upstream
from tests.support.shell import shell_words

LOSSY = {"empty-array": 57, "shard-missing": 42, "truncated": 56}
SEEN_IN_HEADERS = case_names("renamed*", "windows*", "index*", "shard*", "stale*", "trunc*", "enc*", "over*")


@pytest.mark.parametrize("name", case_names())
def test_each_case_gives_its_findings_and_exit_code(name, cli, tmp_path):
    case = copy_case(name, tmp_path)
    expected = set(case.facts["findings"])
    code = int(any(CODES[finding] == "error" for finding in expected))
    report = cli("inspect", case.path, "--json", code=code).json
    found = {finding["code"] for finding in report["findings"] if finding["severity"] != "note"}
    # These shards are in FileWriter's geometry too.
    assert found == expected | ({"oversized"} if name == "unlinked-shards" else set())
    assert "doubtful-dtype" not in {finding["code"] for finding in report["findings"]}
    assert all(finding["message"] and finding["fix"] for finding in report["findings"])
    assert report["rows"] == {"encrypted": 0, "shard-missing": 42}.get(name, case.facts["rows"])
    text = cli("inspect", case.path, "--html", "page.html", code=code).out
    assert all(
        finding in text and finding in (tmp_path / "page.html").read_text("utf-8") for finding in found
    )


@pytest.mark.parametrize("name", SEEN_IN_HEADERS)
def test_quick_finds_what_headers_and_indexes_show(name, tmp_path):
    case = copy_case(name, tmp_path)
    assert faults(inspect(case.path, quick=True)) == set(case.facts["findings"])


@pytest.mark.parametrize("name", sorted(set(case_names()) - {"encrypted", *LOSSY}))
def test_a_repair_reads_back_as_it_was_meant(name, tmp_path):
    case = copy_case(name, tmp_path / "source")
    before = snapshot(tmp_path / "source")
    result = repair(case.path, tmp_path / "new" / "x.mr")
    assert unordered(mindspore_rows(result.output.paths[0])) == unordered(case.rows)
    assert not faults(result.after)
    assert not result.given_up
    assert result.changes or name.startswith("healthy")
    assert snapshot(tmp_path / "source") == before


@pytest.mark.parametrize(("name", "kept"), LOSSY.items())
def test_rows_are_given_up_only_with_salvage(name, kept, cli, tmp_path):
    case = copy_case(name, tmp_path / "source")
    assert "--salvage" in cli("repair", case.path, "-o", "new/x.mr", code=1).err
    assert not (tmp_path / "new").exists()
    result = cli("repair", case.path, "-o", "new/x.mr", "--salvage", "--json").json
    rows = unordered(mindspore_rows(result["output"]["paths"][0]))
    assert len(rows) == kept
    assert set(rows) < set(unordered(case.rows))
    ranges = [(loss["shard"], loss["first_row"], loss["rows"]) for loss in result["given_up"]]
    expected = {
        "empty-array": [("e.mr", row, 1) for row in range(0, 64, 10)],
        "shard-missing": [("x.mr1", 0, None)],
        "truncated": [("x.mr", 56, 8)],
    }
    assert ranges == expected[name]
    assert "Dropped" in cli("repair", case.path, "-o", "other/x.mr", "--salvage").out


@pytest.mark.parametrize("name", sorted(set(case_names()) - {"encrypted", *case_names("healthy*", "stale*")}))
def test_the_command_of_a_finding_mends_it(name, cli, tmp_path):
    case = copy_case(name, tmp_path / "my data")
    program, *arguments = shell_words(inspect(case.path).findings[0].fix)
    assert program == "mrtool"
    cli(*arguments)
    assert not faults(inspect(tmp_path / "repaired" if arguments[0] == "repair" else case.path))


def test_the_report_of_interleaved_zeros_shows_what_was_meant(tmp_path):
    first, second = inspect(copy_case("interleaved-two-fields", tmp_path).path).findings[:2]
    assert (first.field, second.field, first.rows) == ("target_sos_ids", "target_sos_mask", 64)
    assert first.example.startswith("stored [50256, 0, 52, 0], meant [50256, 52]")


def test_an_encrypted_set_is_not_repaired(cli, tmp_path):
    case = copy_case("encrypted", tmp_path)
    assert "set_enc_key" in cli("repair", case.path, "-o", "new.mr", "--salvage", code=1).err


def test_format_2_is_sound_and_can_be_rewritten(cli, tmp_path):
    path = upstream("testOldVersion") / "aclImdb.mindrecord0"
    report = inspect(path)
    assert (report.version, report.rows, faults(report)) == ("2.0", 16, set())
    theirs = mindspore_rows(path)
    first = json.loads(cli("head", path, "-n", 1).out)
    assert first["array_d"] == theirs[0]["array_d"].tolist()
    result = repair(path, tmp_path / "new.mr")
    assert "Changed the format from 2.0 to 3.0." in result.changes
    assert_same_rows(mindspore_rows(result.output.paths[0]), theirs)


def test_field_types_that_no_mindspore_opens(cli):
    path = upstream("testNlpReaderData") / "aclImdb.mindrecord00"
    assert faults(inspect(path)) == {"unsupported-schema"}
    assert "cannot be repaired" in cli("repair", path, "-o", "new.mr", code=1).err
    assert not cli("inspect", path.parent, "--json", code=1).json["readable_together"]
