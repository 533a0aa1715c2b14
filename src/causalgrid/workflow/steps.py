"""One short function for each rule: read, call, write. Each imports only what it runs."""

import json
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from causalgrid.atomic import atomic, write_json, write_text
from causalgrid.config.analyses import AnyAnalysis, Ave
from causalgrid.config.frame import GridSpec, Region, Time
from causalgrid.config.robustness import Variant
from causalgrid.config.study import Variable
from causalgrid.config.variables import PlainTable, ReadyPanel
from causalgrid.errors import CausalgridError, located, machine_faults
from causalgrid.parallel.progress import log
from causalgrid.parallel.threads import thread_count
from causalgrid.report import layout
from causalgrid.workflow.plan import Plan

if TYPE_CHECKING:
    import xarray as xr

    from causalgrid.panel.grid.cells import Grid

Settings = dict[str, Any]
Inputs = dict[str, Any]  # by name: a path, or a list of them


@dataclass(frozen=True)
class Job:
    rule: str
    settings: Settings  # the rule's param, and the job's wildcards
    inputs: Inputs
    threads: int
    results: Path
    log: Path


def run_step(job: Job) -> None:
    """In a process that runs one job at a time."""
    with machine_faults(), _set_up(job):
        # Snakemake has just deleted this job's outputs. What was made from them goes too.
        if job.rule == "panel":
            layout.remove_analyses()
        elif job.rule == "estimate":
            layout.remove_analysis(job.settings["name"])
        elif job.rule in ("robustness", "draw"):
            layout.remove_drawings(job.settings["name"])
        elif job.rule == "report":
            layout.remove_report()
            layout.retire_all_but(job.settings["names"])
        STEPS[job.rule](job.settings, job.inputs)


def make_ready(plan: Plan) -> None:
    """Before any job: find what is wrong with the inputs, and set aside what is out of date."""
    from causalgrid.graph.bayes import check_sampler
    from causalgrid.panel.variables.kinds import check_inputs

    with machine_faults(), located(plan.config):
        check_inputs(plan.study, plan.in_the_dag)
        if any(analysis.kind == "bayes" for analysis in plan.study.analyses.values()):
            check_sampler()
        os.chdir(plan.results)
        layout.retire_all_but(plan.study.analyses)


@contextmanager
def _set_up(job: Job) -> Iterator[None]:
    import dask
    import pyarrow

    os.chdir(job.results)
    # Beside the results: a machine's own temporary folder is often small, or in its memory.
    Path(layout.SCRATCH).mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = str(job.results / layout.SCRATCH)
    thread_count.set(job.threads)
    pyarrow.set_cpu_count(job.threads)
    terminal = logging.StreamHandler(sys.stdout)
    terminal.setFormatter(logging.Formatter(f"{job.settings.get('name', job.rule)}: %(message)s"))
    logging.raiseExceptions = False  # a line that a full disk cannot take is no reason for alarm
    log.setLevel(logging.INFO)
    with job.log.open("w", encoding="utf-8") as file, dask.config.set(num_workers=job.threads):
        log.handlers = [terminal, logging.StreamHandler(file)]
        yield


def grid(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.panel.grid.construction import build_grid
    from causalgrid.panel.periods import periods_of

    periods = len(periods_of(Time(**settings["time"])))
    cells = build_grid(_region(settings["region"]), GridSpec(**settings["grid"]), periods)
    with atomic(Path(layout.GRID)) as draft:
        cells.save(draft)
    log.info("%s cells", f"{len(cells):,}")


def variable(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.panel.grid.cells import Grid
    from causalgrid.panel.ledger import describe_entry
    from causalgrid.panel.periods import periods_of
    from causalgrid.panel.variables.kinds import prepare_variable

    name, spec = settings["name"], _variable(settings["variable"])
    periods = periods_of(Time(**settings["time"]))
    prepared = prepare_variable(name, spec, Grid.load(inputs["grid"]), periods)
    with atomic(Path(layout.VARIABLE.format(name=name))) as draft:
        prepared.save(draft)
    for line in (describe_entry(prepared.ledger.as_dict()), *prepared.ledger.notes):
        log.info("%s", line)


def ready_panel(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.panel import build

    spec = ReadyPanel(**settings["panel"]) if settings["panel"] else PlainTable(**settings["table"])
    dataset, entries = build.ready_panel(spec)
    _write_netcdf(dataset, layout.READY_PANEL)
    write_json(Path(layout.READY_LEDGER), entries)


def panel(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.panel.build import finish, gridded_panel
    from causalgrid.panel.variables.prepared import Prepared

    derived = {name: _variable(spec) for name, spec in settings["derived"]}
    needs_shapes = any(spec.kind == "neighbour_mean" for spec in derived.values())
    if (cells := _grid(inputs, needs_shapes)) is None:
        dataset, entries = _read_netcdf(inputs["panel"]), json.loads(inputs["ledger"].read_bytes())
    else:
        prepared = dict(
            zip(settings["names"], map(Prepared.load, inputs["variables"]), strict=True)
        )
        dataset, entries = gridded_panel(Time(**settings["time"]), cells, prepared)
    dataset, entries = finish(derived, dataset, entries, cells)
    _write_netcdf(dataset, layout.PANEL)
    write_json(Path(layout.LEDGER), entries)
    periods = f"cells x {dataset.sizes['time']} periods" if "time" in dataset.dims else "rows"
    log.info("%s %s", f"{dataset.sizes['cell']:,}", periods)


def split(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.workflow.sizing import parts_for

    sizes = _read_netcdf(inputs["panel"], []).sizes
    count = parts_for(Ave(**settings["analysis"]), sizes["cell"] * sizes["time"])
    write_text(Path(layout.PART_COUNT.format(**settings)), str(count))


def part(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.analyses.ave.ladder import design_of, fit_cells
    from causalgrid.parallel.resuming import Pending

    analysis, share = Ave(**settings["analysis"]), (settings["part"], settings["parts"])
    dataset = _read_netcdf(inputs["panel"], analysis.required_variables())
    with _fitting(settings, inputs, *map(int, share)), suppress(Pending):
        fit_cells(*design_of(dataset, analysis), analysis)
    write_text(Path(layout.PART.format(**settings)), "")
    log.info("round %s, part %s of %s is fitted", settings["round"], int(share[0]) + 1, share[1])


def estimate(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.analyses.registry import analyse

    name, graph = settings["name"], settings["graph"]
    analysis = TypeAdapter(AnyAnalysis).validate_python(settings["analysis"])
    dataset = _read_netcdf(
        inputs["panel"], analysis.required_variables() + (graph["observed"] if graph else [])
    )
    with _fitting(settings, inputs):
        summary, arrays = analyse(dataset, analysis, graph)
    _write_netcdf(arrays, layout.FIT.format(name=name))
    summary.save(Path(layout.ESTIMATES.format(name=name)))
    shutil.rmtree(layout.PIECES.format(name=name), ignore_errors=True)
    log.info("fitted and tested")


def variant(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.panel.grid.cells import Grid
    from causalgrid.panel.variables.prepared import Prepared
    from causalgrid.panel.variants import variant_panels

    spec, region = Variant(**settings["spec"]), _region(settings["region"])
    variables = {name: _variable(spec) for name, spec in settings["variables"]}
    prepared = dict(zip(settings["reused"], map(Prepared.load, inputs["variables"]), strict=True))
    cells = Grid.load(inputs["grid"], with_shapes=spec.kind != "cells")
    with atomic(Path(layout.VARIANT.format(**settings))) as folder:
        folder.mkdir()
        try:
            for draw, dataset in enumerate(
                variant_panels(spec, region, variables, cells, prepared)
            ):
                dataset.to_netcdf(folder / f"{draw:03}.nc", engine="netcdf4")
            log.info("with %s", spec.label)
        except CausalgridError as error:
            # The check says so. The study itself is sound, and its results should not wait.
            write_text(folder / layout.WHY_NOT, str(error))


def robustness(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.analyses.summary import Summary

    def panels(folder: Path) -> "Iterable[xr.Dataset] | str":
        if (why_not := folder / layout.WHY_NOT).exists():
            return why_not.read_text(encoding="utf-8")
        return map(_read_netcdf, sorted(folder.glob("*.nc")))

    summary = Summary.load(inputs["estimates"])
    if specs := [Variant(**spec) for spec in settings["variants"]]:
        from causalgrid.analyses.registry import check_variants

        pairs = zip(specs, (map(panels, inputs["variants"])), strict=True)
        summary = check_variants(summary, pairs, settings["traits"])
    summary.save(Path(layout.SUMMARY.format(**settings)))


def draw(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.analyses.summary import Summary
    from causalgrid.report.analysis import write_analysis

    summary, cells = Summary.load(inputs["summary"]), _read_netcdf(inputs["panel"], [])
    write_analysis(settings["name"], summary, _read_netcdf(inputs["fit"]), cells, _grid(inputs))
    log.info("drawn")


def checksums(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.io import provenance

    rows = provenance.checksums(settings["files"], Path(settings["folder"]))
    write_json(Path(layout.CHECKSUMS), rows)


def report(settings: Settings, inputs: Inputs) -> None:
    from causalgrid.analyses.summary import Summary
    from causalgrid.report.page import write_report

    names, config = settings["names"], json.loads(settings["config"])
    summaries = [Summary.load(Path(layout.SUMMARY.format(name=name))) for name in names]
    fits = [_read_netcdf(layout.FIT.format(name=name)) for name in names]
    analyses = dict(zip(names, zip(summaries, fits, strict=True), strict=True))
    entries, files = (json.loads(p.read_bytes()) for p in (inputs["ledger"], inputs["checksums"]))
    dataset = _read_netcdf(inputs["panel"])
    write_report(settings["title"], config, analyses, dataset, _grid(inputs), entries, files)


STEPS: dict[str, Callable[[Settings, Inputs], None]] = {
    step.__name__: step
    for step in (
        *(grid, variable, ready_panel, panel, variant, checksums),
        *(split, part, estimate, robustness, draw, report),
    )
}


@contextmanager
def _fitting(settings: Settings, inputs: Inputs, part: int = 0, parts: int = 1) -> Iterator[None]:
    """On the named cluster if there is one, and keeping the pieces as they finish."""
    from causalgrid.parallel.resuming import keeping
    from causalgrid.parallel.workers import named_cluster

    panel = inputs["panel"].stat()
    state = [settings["analysis"], settings["code"], panel.st_size, panel.st_mtime_ns]
    digest = sha256(json.dumps(state).encode()).hexdigest()[:16]
    folder = Path(layout.PIECES.format(name=settings["name"]), digest)
    with named_cluster(), located(f"analyses.{settings['name']}"), keeping(folder, part, parts):
        yield


def _region(settings: Any) -> Region | None:
    return TypeAdapter(Region | None).validate_python(settings)


def _variable(settings: Settings) -> Any:
    return TypeAdapter(Variable).validate_python(settings)


def _grid(inputs: Inputs, with_shapes: bool = True) -> "Grid | None":
    from causalgrid.panel.grid.cells import Grid

    return Grid.load(inputs["grid"], with_shapes) if inputs.get("grid") else None


def _read_netcdf(path: str | Path, names: list[str] | None = None) -> "xr.Dataset":
    import xarray as xr

    from causalgrid.parallel.streaming import streamed

    # Units such as "days" are the user's text, and must not turn numbers into durations.
    with xr.open_dataset(path, engine="netcdf4", decode_timedelta=False) as dataset:
        unused = [name for name in dataset.data_vars if names is not None and name not in names]
        return streamed(dataset.drop_vars(unused))


def _write_netcdf(dataset: "xr.Dataset", path: str) -> None:
    with atomic(Path(path)) as draft:
        dataset.to_netcdf(draft, engine="netcdf4")
