"""`make platforms`: the main job on Windows and Arm, and all tests on Windows. It writes a table of the docs."""

import re
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from scripts.doc_blocks import replace_block, table
from tests.platforms.main_job import ARM, WINDOWS, check_main_job
from tests.support.needs import PROJECT


def version_of(program):
    printed = subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout
    return re.search(r"\d+\.\d+", printed)[0]


def main_job_cells(platform):
    print(f"The main job is running on {platform.system}.", flush=True)
    versions = check_main_job(platform)
    return [versions["python"], versions["mindspore"], "the same data bytes as Linux, read back exactly"]


def run_windows_suite():
    """Return the counts of the tests, and whether all went well."""
    with tempfile.TemporaryDirectory(dir=WINDOWS.home) as folder:
        report = Path(folder, "report.xml")
        # The sweeps of faults take half of the time and lie in few files, so the processes must share them.
        options = ["-q", "-n", "2", "--dist", "worksteal", "--timeout", "1200"]
        options.append(f"--junit-xml={report.relative_to(PROJECT)}")
        done = subprocess.run([WINDOWS.python, "-m", "pytest", *options], cwd=PROJECT)
        suite = ElementTree.parse(report).find("testsuite")
    total, skipped, failures, errors = (
        int(suite.get(key)) for key in ("tests", "skipped", "failures", "errors")
    )
    counts = {"passed": total - skipped - failures - errors, "skipped": skipped, "failed": failures + errors}
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count), done.returncode == 0


def main():
    for platform in (WINDOWS, ARM):
        if not platform.is_installed:
            raise SystemExit(
                f"The table needs every platform, and `make install-{platform.name}` did not succeed."
            )
    windows = [f"Windows x86-64, under Wine {version_of('wine')}", *main_job_cells(WINDOWS)]
    arm = [f"Linux on Arm, under qemu {version_of('qemu-aarch64')}", *main_job_cells(ARM)]
    counts, has_passed = run_windows_suite()
    text = table(
        ["Platform", "Python", "MindSpore", "Main job", "Tests"], [[*windows, counts], [*arm, "not run"]]
    )
    replace_block("tested.md", "platforms", text)
    print(text)
    if not has_passed:
        raise SystemExit("Some tests failed on Windows.")


if __name__ == "__main__":
    main()
