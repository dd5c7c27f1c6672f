"""How often `inspect` raises a false alarm or misses a wrong dtype, and what `repair` then does.

python -m benchmarks.detection [--sets N] [--seed N] [--by-kind]

Each set has one field, and 16, 64 or 256 rows of 2 to 128 values. The rules were tuned on these generators.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import mrtool
from benchmarks.damage import DAMAGED, SOUND, write_uncast
from mrtool import inspect, repair

ROW_COUNTS = (16, 64, 256)
SOUND_OUTCOMES = ("passed", "doubted", "false alarm")
DAMAGED_OUTCOMES = ("repaired exactly", "reported, asks", "doubted, asks", "missed", "repaired wrongly")


def trial(family, rng, folder, row_counts):
    """Generate a set of one field, and return the kind of its data and what came of it."""
    kind, shape, meant, given = family.generate(rng, rng.choice(row_counts))
    path = write_uncast(folder / "x.mr", {"x": {"type": family.declared, "shape": shape}}, {"x": given})
    report = inspect(path)
    is_doubted = any(found.code == "doubtful-dtype" for found in report.findings)
    if family.given == family.declared:
        return kind, "false alarm" if not report.ok else "doubted" if is_doubted else "passed"
    if report.ok:
        return kind, "doubted, asks" if is_doubted else "missed"
    try:
        repair(path, folder / "out" / "x.mr", overwrite=True)
    except mrtool.DataError:
        return kind, "reported, asks"
    found = [row["x"] for row in mrtool.open(folder / "out" / "x.mr")]
    is_exact = len(found) == len(meant) and all(map(np.array_equal, found, meant))
    return kind, "repaired exactly" if is_exact else "repaired wrongly"


def measure(family, sets, seed, folder, row_counts=ROW_COUNTS):
    """How many sets had each kind and outcome."""
    return Counter(
        trial(family, np.random.default_rng([seed, number]), folder, row_counts) for number in range(sets)
    )


def print_table(title, families, outcomes, options, folder):
    print(f"| {title} | Sets | {' | '.join(outcome.capitalize() for outcome in outcomes)} |")
    print("|---" * (len(outcomes) + 2) + "|")
    for name, family in families.items():
        counts = measure(family, options.sets, options.seed, folder)
        groups = (
            {f"{name}: {kind}": [kind] for kind in family.kinds} if options.by_kind else {name: family.kinds}
        )
        for label, kinds in groups.items():
            cells = [sum(counts[kind, outcome] for kind in kinds) for outcome in outcomes]
            print(f"| {label} | {' | '.join(f'{cell:,}' for cell in (sum(cells), *cells))} |", flush=True)
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=500, help="sets for each row of the tables")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--by-kind", action="store_true", help="a row for each kind of data")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table("Sound field, shape [-1]", SOUND, SOUND_OUTCOMES, options, Path(folder))
        print_table("Damage", DAMAGED, DAMAGED_OUTCOMES, options, Path(folder))


if __name__ == "__main__":
    main()
