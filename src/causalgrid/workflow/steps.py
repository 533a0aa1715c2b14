"""Each rule's function, by its name: read, call, write. Each imports only what it runs."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from causalgrid.atomic import atomic, write_json, write_text
from causalgrid.config.analyses import Ave, parse_analysis
from causalgrid.config.frame import GridSpec, Region, Time
from causalgrid.config.robustness import Variant
from causalgrid.config.study import Variable
from causalgrid.config.variables import PlainTable, ReadyPanel
from causalgrid.errors import CausalgridError, located
from causalgrid.io.provenance import portable_path
from causalgrid.parallel.progress import log
from causalgrid.parallel.resuming import DIGITS_IN_NAME, Pending, discard, keeping
from causalgrid.workflow import paths
from causalgrid.workflow.fingerprints import text_digest
from causalgrid.workflow.inputs import all_files
from causalgrid.workflow.jobs import Job

if TYPE_CHECKING:
    import xarray as xr

    from causalgrid.panel.grid.cells import Grid


def grid(job: Job) -> None:
    from causalgrid.panel.grid.construction import build_grid
    from causalgrid.panel.periods import periods_of

    periods = len(periods_of(_time(job)))
    cells = build_grid(_region(job.settings["region"]), GridSpec(**job.settings["grid"]), periods)
    with atomic(job.outputs["grid"]) as draft:
        cells.save(draft)
    log.info("%s cells", f"{len(cells):,}")


def variable(job: Job) -> None:
    from causalgrid.panel.grid.cells import Grid
    from causalgrid.panel.ledger import describe_entry
    from causalgrid.panel.periods import periods_of
    from causalgrid.panel.variables.kinds import prepare_variable

    name, spec = job.wildcards["name"], _variable(job.settings["variable"])
    periods = periods_of(_time(job))
    prepared = prepare_variable(name, spec, Grid.load(job.inputs["grid"]), periods)
    with atomic(job.outputs["variable"]) as draft:
        prepared.save(draft)
    for line in (describe_entry(prepared.ledger.as_dict()), *prepared.ledger.notes):
        log.info("%s", line)


def ready_panel(job: Job) -> None:
    from causalgrid.panel import build

    spec = (
        ReadyPanel(**job.settings["panel"])
        if job.settings["panel"]
        else PlainTable(**job.settings["table"])
    )
    dataset, entries = build.ready_panel(spec, job.settings["all_needed"], job.settings["used"])
    _write_netcdf(dataset, job.outputs["panel"])
    write_json(job.outputs["ledger"], entries)


def panel(job: Job) -> None:
    from causalgrid.panel.build import finish, gridded_panel
    from causalgrid.panel.variables.prepared import Prepared

    derived = {name: _variable(spec) for name, spec in job.settings["derived"]}
    needs_shapes = any(spec.kind == "neighbour_mean" for spec in derived.values())
    if (cells := _grid(job, needs_shapes)) is None:
        dataset, entries = (
            _read_netcdf(job.inputs["panel"]),
            json.loads(job.inputs["ledger"].read_bytes()),
        )
    else:
        prepared = dict(
            zip(job.settings["names"], map(Prepared.load, job.inputs["variables"]), strict=True)
        )
        dataset, entries = gridded_panel(_time(job), cells, prepared)
    dataset, entries = finish(derived, dataset, entries, cells)
    _write_netcdf(dataset, job.outputs["panel"])
    write_json(job.outputs["ledger"], entries)
    periods = f" x {dataset.sizes['time']} periods" if "time" in dataset.dims else ""
    unit = "cells" if periods or cells else "rows"
    log.info("%s %s%s", f"{dataset.sizes['cell']:,}", unit, periods)


def split(job: Job) -> None:
    from causalgrid.workflow.resources import part_count

    sizes = _read_netcdf(job.inputs["panel"], []).sizes
    parts = part_count(Ave(**job.settings["analysis"]), sizes["cell"] * sizes["time"])
    write_text(job.outputs["number"], str(parts))


def part(job: Job) -> None:
    from causalgrid.analyses.registry import fit_part

    analysis = parse_analysis(job.settings["analysis"])
    number, parts = int(job.wildcards["part"]), int(job.wildcards["parts"])
    dataset = _read_netcdf(job.inputs["panel"], analysis.required_variables())
    with _fitting(job, number, parts), suppress(Pending):
        fit_part(dataset, analysis)
    write_text(job.outputs["done"], "")
    log.info("round %s, part %s of %s is fitted", job.wildcards["round"], number + 1, parts)


def estimate(job: Job) -> None:
    from causalgrid.analyses.registry import analyse

    analysis, graph = parse_analysis(job.settings["analysis"]), job.settings["graph"]
    dataset = _read_netcdf(
        job.inputs["panel"], analysis.required_variables() + (graph["observed"] if graph else [])
    )
    with _fitting(job) as pieces:
        summary, arrays = analyse(dataset, analysis, graph)
    _write_netcdf(arrays, job.outputs["fit"])
    summary.save(job.outputs["estimates"])
    discard(pieces)
    with suppress(OSError):
        pieces.rmdir()
    log.info("fitted and tested")


def variant(job: Job) -> None:
    from causalgrid.panel.grid.cells import Grid
    from causalgrid.panel.variables.prepared import Prepared
    from causalgrid.panel.variants import variant_panels

    spec, region = Variant(**job.settings["spec"]), _region(job.settings["region"])
    variables = {name: _variable(spec) for name, spec in job.settings["variables"]}
    prepared = dict(
        zip(job.settings["reused"], map(Prepared.load, job.inputs["variables"]), strict=True)
    )
    cells = Grid.load(job.inputs["grid"], with_shapes=spec.kind != "cells")
    listing, panels, why_not = job.outputs["panels"], {}, None
    draws = variant_panels(spec, region, variables, cells, prepared)
    for number in count():
        try:
            dataset = next(draws)
        except StopIteration:
            log.info("with %s", spec.label)
            break
        except CausalgridError as error:
            # The check says so. The study itself is sound, and its results should not wait.
            why_not = str(error)
            break
        _write_netcdf(dataset, path := listing.with_name(f"{number:03}.nc"))
        panels[path.name] = job.folder.digest(path)  # so that the list changes with them
    write_json(listing, {"panels": panels, "why_not": why_not})


def robustness(job: Job) -> None:
    from causalgrid.analyses.summary import Summary

    def panels(listing: Path) -> "Iterable[xr.Dataset] | str":
        listed = json.loads(listing.read_bytes())
        return listed["why_not"] or map(_read_netcdf, map(listing.with_name, listed["panels"]))

    summary = Summary.load(job.inputs["estimates"])
    if specs := [Variant(**spec) for spec in job.settings["variants"]]:
        from causalgrid.analyses.registry import check_variants

        pairs = zip(specs, map(panels, job.inputs["variants"]), strict=True)
        summary = check_variants(summary, pairs, job.settings["traits"])
    summary.save(job.outputs["summary"])


def draw(job: Job) -> None:
    from causalgrid.analyses.summary import Summary
    from causalgrid.report.analysis import write_analysis

    summary, fit = Summary.load(job.inputs["summary"]), _read_netcdf(job.inputs["fit"])
    cells, folder = _read_netcdf(job.inputs["panel"], []), job.inputs["summary"].parent
    write_analysis(summary, fit, cells, _grid(job), folder, job.outputs.get("cells"))
    log.info("drawn")


def checksums(job: Job) -> None:
    rows = [
        {
            "file": portable_path(file, Path(job.settings["folder"])),
            "bytes": Path(file).stat().st_size,
            "sha256": job.folder.digest(file),
        }
        for file in sorted(map(str, all_files(job.sources)))
    ]
    write_json(job.outputs["checksums"], rows)


def report(job: Job) -> None:
    from causalgrid.analyses.summary import Summary
    from causalgrid.report.page import ReportFiles, write_report

    analyses, drawn = {}, {}
    for name, summary, fit in zip(
        job.settings["names"], job.inputs["summaries"], job.inputs["fits"], strict=True
    ):
        analyses[name] = Summary.load(summary), _read_netcdf(fit)
        folders = (f"{paths.ANALYSIS.format(name=name)}/{f}" for f in (paths.FIGURES, paths.TABLES))
        drawn[name] = [job.results / file for file in job.folder.ours(*folders)]
    entries, sources = (json.loads(job.inputs[key].read_bytes()) for key in ("ledger", "checksums"))
    config, dataset = json.loads(job.settings["config"]), _read_netcdf(job.inputs["panel"])
    files = ReportFiles(job.outputs["page"], job.outputs["provenance"], drawn)
    write_report(
        job.settings["title"], config, analyses, dataset, _grid(job), entries, sources, files
    )


@contextmanager
def _fitting(job: Job, part: int = 0, parts: int = 1) -> Iterator[Path]:
    """On the named cluster if there is one, keeping the pieces in this folder as they finish."""
    from causalgrid.parallel.workers import named_cluster

    name = job.wildcards["name"]
    digest = text_digest(f"{job.param} {job.folder.digest(job.inputs['panel'])}")
    folder = job.results / paths.PIECES / name / digest[:DIGITS_IN_NAME]
    with named_cluster(), located(f"analyses.{name}"), keeping(folder, part, parts):
        yield folder.parent


def _time(job: Job) -> Time | None:
    return Time(**job.settings["time"]) if job.settings["time"] else None


def _region(settings: Any) -> Region | None:
    return TypeAdapter(Region | None).validate_python(settings)


def _variable(settings: dict[str, Any]) -> Any:
    return TypeAdapter(Variable).validate_python(settings)


def _grid(job: Job, with_shapes: bool = True) -> "Grid | None":
    from causalgrid.panel.grid.cells import Grid

    return Grid.load(job.inputs["grid"], with_shapes) if job.inputs.get("grid") else None


def _read_netcdf(path: Path, names: list[str] | None = None) -> "xr.Dataset":
    import xarray as xr

    from causalgrid.parallel.streaming import streamed

    # Units such as "days" are the user's text, and must not turn numbers into durations.
    with xr.open_dataset(path, engine="netcdf4", decode_timedelta=False) as dataset:
        # Whatever may group the cells comes with any variable, as a check tries each.
        unused = [
            name
            for name, variable in dataset.data_vars.items()
            if names is not None
            and name not in names
            and variable.attrs.get("part_of") not in names
            and not (names and "time" in dataset.dims and "time" not in variable.dims)
        ]
        return streamed(dataset.drop_vars(unused))


def _write_netcdf(dataset: "xr.Dataset", path: Path) -> None:
    with atomic(path) as draft:
        dataset.to_netcdf(draft, engine="netcdf4")
