"""`make bench`: measure all jobs, or those named, and rewrite the figures of docs/performance.md and the READMEs.

Results are saved after each job. The pages are rewritten once every job has been tried at its full size, so a run of
a few jobs renews only their figures.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import page
from benchmarks.inputs import SETS, Inputs
from benchmarks.jobs import BESIDE_SCRIPTS, JOBS
from benchmarks.measuring import PROJECT, Job, measure

_LEAST_SIZE = 10


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The jobs are {', '.join(JOBS)}.")
    parser.add_argument("jobs", nargs="*", metavar="JOB")
    parser.add_argument(
        "--folder",
        type=Path,
        default=os.environ.get("MRTOOL_BENCH_FOLDER", PROJECT / ".tools" / "bench"),
        help="where inputs and results are kept, also set by MRTOOL_BENCH_FOLDER",
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies each size, for a trial")
    parser.add_argument("--resume", action="store_true", help="skips the jobs that have a result")
    parser.add_argument("--prepare", action="store_true", help="only makes the inputs")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}")
    return options


def _sizes(job: Job, scale: float) -> dict[str, int]:
    shares = {"small": 0.01, "large": 1} if job in BESIDE_SCRIPTS else {"large": 1}
    return {name: max(round(job.size * share * scale), _LEAST_SIZE) for name, share in shares.items()}


def _result(job: Job, scale: float, inputs: Inputs, work: Path) -> page.Result | None:
    """None stands for a job that failed."""
    result = {}
    for name, size in _sizes(job, scale).items():
        try:
            result[name] = measure(job, size, inputs, work)
        except Exception:
            print(f"{job.name} failed at the size {size:,}.\n{traceback.format_exc()}", flush=True)
            return None
        sides = (
            f"{side} {figures['seconds']:.2f} s, CPU {figures['cpu']:.2f} s, {figures['peak'] / 1e6:.0f} MB"
            for side, figures in result[name].items()
        )
        print(f"{job.name}, {size:,}: {'; '.join(sides)}", flush=True)
    return result


def main() -> None:
    options, started = _options(), time.perf_counter()
    folder, jobs = options.folder.resolve(), [JOBS[name] for name in options.jobs or JOBS]
    folder.mkdir(parents=True, exist_ok=True)
    saved = folder / f"results-{options.scale:g}.json"
    goes_on = saved.exists() and (options.jobs or options.resume)
    results = json.loads(saved.read_text()) if goes_on else {}
    # As pip does for an installed package. Otherwise every process might compile the sources again.
    for package in ("mrtool", "benchmarks"):
        compileall.compile_dir(PROJECT / package, quiet=1)
    with tempfile.TemporaryDirectory(prefix="work-", dir=folder) as work:
        inputs = Inputs(folder, Path(work))
        for job in jobs:
            if options.prepare:
                for size in _sizes(job, options.scale).values():
                    inputs.get(SETS.get(job.maker, job.maker), size)
            elif not (options.resume and results.get(job.name)):
                results[job.name] = _result(job, options.scale, inputs, Path(work))
                saved.with_suffix(".new").write_text(json.dumps(results, indent=1))
                saved.with_suffix(".new").replace(saved)
    print(f"This took {time.perf_counter() - started:,.0f} s.")
    if options.prepare:
        return
    if options.scale == 1 and set(JOBS) <= set(results):
        page.write({name: result for name, result in results.items() if result})
        print("The pages were rewritten.")
    if failed := [job.name for job in jobs if not results[job.name]]:
        raise SystemExit(f"These jobs failed, and --resume runs them again: {' '.join(failed)}")


if __name__ == "__main__":
    main()
