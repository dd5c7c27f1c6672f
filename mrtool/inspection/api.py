"""`mrtool.inspect` and `mrtool.inspect_all`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mrtool._util.display import listed
from mrtool._util.files import PathLike, path_list
from mrtool._util.processes import usable_cores
from mrtool.checks.findings import ERROR, Finding, worst_first
from mrtool.dataset.reading.mindspore_check import compare_with_mindspore, require_mindspore
from mrtool.dataset.sets import ShardSet
from mrtool.errors import UsageError
from mrtool.inspection.duplicates import DuplicateFinder
from mrtool.inspection.images import ImageMeter
from mrtool.inspection.measurements import Facts, Meter, measure_data, measure_files
from mrtool.inspection.preflight import Preflight
from mrtool.inspection.report import Report, report_of
from mrtool.inspection.rules import expected, files, values
from mrtool.inspection.survey import Survey, disagreements, survey_of
from mrtool.inspection.targets import locate
from mrtool.model.schema_files import SchemaLike, SchemaTemplate, load_template
from mrtool.selection.subjects import Subjects
from mrtool.storage.urls import is_remote

if TYPE_CHECKING:
    from mrtool.tokens.tokenizer import Tokenizer


@dataclass(frozen=True)
class Checks:
    """The checks that an inspection is asked to make."""

    quick: bool = False
    schema: SchemaTemplate | None = None
    seq_len: int | None = None
    mindspore: bool = False
    images: bool = False
    duplicates: bool = False
    tokenizer: PathLike | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.quick and (self.mindspore or self.images or self.duplicates):
            raise UsageError(
                "--quick reads no data, so it cannot go with --mindspore, --images or --duplicates."
            )
        if self.seq_len is not None and not self.schema:
            raise UsageError("--seq-len is a size of the expected schema, so it needs --schema.")
        if self.seq_len is not None and self.seq_len < 1:
            raise UsageError(f"--seq-len must be 1 or more, not {self.seq_len}.")
        if self.mindspore:
            require_mindspore()

    @cached_property
    def given_tokenizer(self) -> Tokenizer | None:
        if self.tokenizer is None:
            return None
        from mrtool.tokens.tokenizer import Tokenizer

        return Tokenizer.open(self.tokenizer)


def inspect(
    path: PathLike,
    *,
    quick: bool = False,
    schema: SchemaLike | None = None,
    seq_len: int | None = None,
    mindspore: bool = False,
    images: bool = False,
    duplicates: bool = False,
    html: PathLike | None = None,
    tokenizer: PathLike | None = None,
    endpoint: str | None = None,
    ca_bundle: PathLike | None = None,
    progress: bool = False,
) -> Report:
    """Measure one set and report all that is wrong with it. The arguments are the options of `mrtool inspect`.

    Damage is never raised: it is in the report's `findings`.
    """
    template = None if schema is None else load_template(schema)
    checks = Checks(quick, template, seq_len, mindspore, images, duplicates, tokenizer, progress)
    return _survey([path], checks, html, endpoint, ca_bundle, is_single=True).sets[0]


def inspect_all(
    paths: PathLike | Iterable[PathLike],
    *,
    quick: bool = False,
    schema: SchemaLike | None = None,
    seq_len: int | None = None,
    mindspore: bool = False,
    images: bool = False,
    duplicates: bool = False,
    html: PathLike | None = None,
    tokenizer: PathLike | None = None,
    endpoint: str | None = None,
    ca_bundle: PathLike | None = None,
    progress: bool = False,
) -> Survey:
    """Like `inspect`, for every set of some paths or folders. It also tells which can be read together."""
    given = path_list(paths)
    if not given:
        raise UsageError("There is no path to inspect. Give at least one.")
    template = None if schema is None else load_template(schema)
    checks = Checks(quick, template, seq_len, mindspore, images, duplicates, tokenizer, progress)
    return _survey(given, checks, html, endpoint, ca_bundle, is_single=False)


def inspect_set(found: ShardSet, *, quick: bool = False, progress: bool = False) -> Report:
    """The report on a set that is already found. With `quick`, only headers, indexes and sizes are touched."""
    return examine(measure_files(found), Checks(quick=quick, progress=progress))


def examine(facts: Facts, checks: Checks, meters: Sequence[Meter] = ()) -> Report:
    """Complete the facts of a set as far as `checks` asks, and apply the rules."""
    findings: list[Finding] = []
    has_images, statistics = False, {}
    facts.contract = checks.schema.contract if checks.schema else None
    preflight = Preflight(facts, checks.schema, checks.given_tokenizer) if checks.schema else None
    if preflight:
        meters = [*meters, preflight]
    if checks.images and facts.schema:
        with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
            images = ImageMeter(Subjects(facts.schema, facts.metadata, facts.contract), pool)
            measure_data(facts, [images, *meters], progress=checks.progress)
        findings += values.bad_images(facts, images.bad)
        has_images, statistics = bool(images.bad), images.statistics()
    elif not checks.quick:
        measure_data(facts, meters, progress=checks.progress)
    findings += (found for rule in (*files.RULES, *values.RULES) for found in rule(facts))
    if checks.schema:
        findings += expected.unexpected_fields(
            facts, checks.schema, {"seq_len": checks.seq_len} if checks.seq_len else {}
        )
    if preflight:
        findings = [*filter(preflight.allows, findings), *preflight.findings()]
    if checks.mindspore and facts.schema:
        findings += expected.mindspore_differs(compare_with_mindspore(facts.found.path), tuple(findings))
    coverage = _coverage(facts, checks, has_images) | (preflight.coverage if preflight else {})
    return report_of(facts, findings, coverage, statistics)


def _coverage(facts: Facts, checks: Checks, has_images: bool) -> dict[str, bool]:
    """Whether each check that applies to this set was made."""
    was_read = bool(facts.fields)
    has_checksums = facts.is_ours
    made = {
        "headers, names and file sizes": True,
        "every index entry": was_read,
        "checksums" if has_checksums else "checksums (the set has none)": was_read and has_checksums,
        "dtypes, shapes and values": was_read,
    }
    if facts.schema and any(field.type == "bytes" for field in facts.schema.fields):
        made["images (no field holds any)" if checks.images and not has_images else "images"] = has_images
    if checks.duplicates:
        made["duplicates"] = was_read
    if checks.schema:
        made["the expected schema"] = bool(facts.schema)
    if checks.mindspore:
        made["the rows that MindDataset gives"] = bool(facts.schema)
    return made


def _survey(
    paths: list[PathLike],
    checks: Checks,
    html: PathLike | None,
    endpoint: str | None,
    ca_bundle: PathLike | None,
    *,
    is_single: bool,
) -> Survey:
    if not checks.quick and any(map(is_remote, paths)):
        raise UsageError(
            "Only headers and indexes can be inspected in a bucket. Add --quick, or first download the set "
            "with mrtool relocate."
        )
    if checks.tokenizer is not None and html is None and not checks.schema:
        raise UsageError(
            "--tokenizer gives the vocabulary for --schema and the text for --html, so it needs --html or --schema. "
            "Or use head --decode."
        )
    if html is not None:
        from mrtool.inspection.page import document

        document.check_target(Path(html))
    with locate(paths, endpoint=endpoint, ca_bundle=ca_bundle) as located:
        sets = [measure_files(item.found, item.url) for item in located]
        if is_single and len(sets) > 1:
            names = listed(facts.remedies.path for facts in sets)
            raise UsageError(
                f"{paths[0]} stands for {len(sets)} sets. Name one ({names}), or use inspect_all."
            )
        survey = _examine_all(sets, checks)
        if html is not None:
            document.write_page(Path(html), survey, sets, checks.tokenizer)
    return survey


def _examine_all(sets: Sequence[Facts], checks: Checks) -> Survey:
    # With a schema, all sets are for one trainer. Without one, they may have nothing to do with each other.
    across = [replace(found, severity=ERROR) if checks.schema else found for found in disagreements(sets)]
    if not checks.duplicates:
        return survey_of(sets, [examine(facts, checks) for facts in sets], across)
    tokenizer = checks.given_tokenizer
    finder = DuplicateFinder(sets, tokenizer.ids.get("eos") if tokenizer else None)
    reports = [examine(facts, checks, [finder.begin(facts)] if facts.schema else []) for facts in sets]
    own, shared = finder.findings()
    reports = [replace(r, findings=worst_first([*r.findings, *own.get(r.path, ())])) for r in reports]
    return survey_of(sets, reports, [*across, *shared])
