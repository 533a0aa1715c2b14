"""One short function for each rule: read, call, write. Each imports only what it runs."""

import json
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from causalgrid import layout
from causalgrid.atomic import atomic, write_json, write_text
from causalgrid.config.frame import GridSpec, Region, Time
from causalgrid.config.study import Analysis, Variable
from causalgrid.config.variables import ReadyPanel
from causalgrid.errors import CausalgridError, exit_on_error, located, marked
from causalgrid.progress import log
from causalgrid.threads import thread_count

if TYPE_CHECKING:
    import xarray as xr

    from causalgrid.grid import Grid

Settings = dict[str, Any]


def run_step(job: Any) -> None:
    """Run the step that Snakemake's `job` stands for, in the results folder."""
    log.setLevel(logging.INFO)
    log.addHandler(terminal := logging.StreamHandler(sys.stdout))
    terminal.setFormatter(logging.Formatter(f"{job.wildcards.get('name', job.rule)}: %(message)s"))
    log.addHandler(record := logging.FileHandler(job.log[0], "w", encoding="utf-8"))
    thread_count.set(job.threads)
    os.environ["DASK_NUM_WORKERS"] = str(job.threads)
    # Beside the results: a machine's own temporary folder is often small, or in its memory.
    Path(layout.SCRATCH).mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = str(Path(layout.SCRATCH).absolute())
    # Snakemake has just deleted this job's outputs. What was made from them goes too.
    if job.rule == "panel":
        layout.remove_analyses()
    elif job.rule in ("estimate", "draw"):
        layout.remove_drawings(job.wildcards.name)
    with exit_on_error():
        try:
            STEPS[job.rule](
                json.loads(job.params.settings) | dict(job.wildcards.items()), job.input
            )
        except CausalgridError as error:
            print(marked(error), file=record.stream)
            raise


def grid(settings: Settings, inputs: Any) -> None:
    from causalgrid.prepare.grids import build_grid

    region: Region | None = TypeAdapter(Region | None).validate_python(settings["region"])
    cells = build_grid(
        region, GridSpec(**settings["grid"]), len(Time(**settings["time"]).periods())
    )
    with atomic(Path(layout.GRID)) as draft:
        cells.save(draft)
    log.info("%s cells", f"{len(cells):,}")


def variable(settings: Settings, inputs: Any) -> None:
    from causalgrid.grid import Grid
    from causalgrid.ledger import describe_entry
    from causalgrid.prepare.variables import prepare_variable

    name, spec = settings["name"], _variable(settings["variable"])
    periods = Time(**settings["time"]).periods()
    prepared = prepare_variable(name, spec, Grid.load(inputs.grid), periods)
    with atomic(Path(layout.VARIABLE.format(name=name))) as draft:
        prepared.save(draft)
    for line in (describe_entry(prepared.ledger.as_dict()), *prepared.ledger.notes):
        log.info("%s", line)


def ready_panel(settings: Settings, inputs: Any) -> None:
    from causalgrid.prepare import panel

    dataset, entries = panel.ready_panel(ReadyPanel(**settings["panel"]))
    _write_netcdf(dataset, layout.READY_PANEL)
    write_json(Path(layout.READY_LEDGER), entries)


def panel(settings: Settings, inputs: Any) -> None:
    from causalgrid.prepare.panel import finish, gridded_panel
    from causalgrid.prepare.prepared import Prepared

    derived = {name: _variable(spec) for name, spec in settings["derived"]}
    needs_shapes = any(spec.kind == "neighbour_mean" for spec in derived.values())
    if (cells := _grid(inputs, needs_shapes)) is None:
        dataset, entries = _read_netcdf(inputs.panel), json.loads(Path(inputs.ledger).read_bytes())
    else:
        prepared = dict(zip(settings["names"], map(Prepared.load, inputs.variables), strict=True))
        dataset, entries = gridded_panel(Time(**settings["time"]), cells, prepared)
    dataset, entries = finish(derived, dataset, entries, cells)
    _write_netcdf(dataset, layout.PANEL)
    write_json(Path(layout.LEDGER), entries)
    log.info("%s cells x %s periods", f"{dataset.sizes['cell']:,}", dataset.sizes["time"])


def split(settings: Settings, inputs: Any) -> None:
    from causalgrid.sizing import parts_for

    sizes = _read_netcdf(inputs.panel, []).sizes
    count = parts_for(Analysis(**settings["analysis"]), sizes["cell"] * sizes["time"])
    write_text(Path(layout.PART_COUNT.format(**settings)), str(count))


def part(settings: Settings, inputs: Any) -> None:
    from causalgrid.ladder import design_of, fit_cells
    from causalgrid.resuming import Pending

    analysis, share = Analysis(**settings["analysis"]), (settings["part"], settings["parts"])
    dataset = _read_netcdf(inputs.panel, analysis.needs())
    with _fitting(settings, inputs, *map(int, share)), suppress(Pending):
        fit_cells(*design_of(dataset, analysis), analysis)
    write_text(Path(layout.PART.format(**settings)), "")
    log.info("round %s, part %s of %s is fitted", settings["round"], int(share[0]) + 1, share[1])


def estimate(settings: Settings, inputs: Any) -> None:
    from causalgrid.ladder import climb, details, summarise

    name, analysis = settings["name"], Analysis(**settings["analysis"])
    dataset = _read_netcdf(inputs.panel, analysis.needs())
    with _fitting(settings, inputs):
        ladder = climb(dataset, analysis)
    _write_netcdf(details(ladder), layout.FIT.format(name=name))
    summarise(ladder, dataset, analysis).save(Path(layout.SUMMARY.format(name=name)))
    shutil.rmtree(layout.PIECES.format(name=name), ignore_errors=True)
    log.info("fitted and tested")


def draw(settings: Settings, inputs: Any) -> None:
    from causalgrid.report.analysis import write_analysis
    from causalgrid.summary import Summary

    summary = Summary.load(Path(inputs.summary))
    dataset = _read_netcdf(
        inputs.panel, [summary.analysis["treatment"], summary.analysis["outcome"]]
    )
    write_analysis(settings["name"], summary, _read_netcdf(inputs.fit), dataset, _grid(inputs))
    log.info("drawn")


def report(settings: Settings, inputs: Any) -> None:
    from causalgrid.report.page import render_page
    from causalgrid.report.tables import corrections_csv
    from causalgrid.summary import Summary

    entries = json.loads(Path(inputs.ledger).read_bytes())
    dataset = _read_netcdf(inputs.panel)
    summaries = {n: Summary.load(Path(layout.SUMMARY.format(name=n))) for n in settings["names"]}
    write_text(Path(layout.CORRECTIONS), corrections_csv(summaries))
    page = render_page(settings["title"], summaries, dataset, entries, _grid(inputs))
    write_text(Path(layout.REPORT), page)


STEPS: dict[str, Callable[[Settings, Any], None]] = {
    step.__name__: step
    for step in (grid, variable, ready_panel, panel, split, part, estimate, draw, report)
}


@contextmanager
def _fitting(settings: Settings, inputs: Any, part: int = 0, parts: int = 1) -> Iterator[None]:
    """On the named cluster if there is one, and keeping the pieces as they finish."""
    from causalgrid.resuming import keeping
    from causalgrid.workers import named_cluster

    panel = Path(inputs.panel).stat()
    state = [settings["analysis"], settings["code"], panel.st_size, panel.st_mtime_ns]
    digest = sha256(json.dumps(state).encode()).hexdigest()[:16]
    folder = Path(layout.PIECES.format(name=settings["name"]), digest)
    with named_cluster(), located(f"analyses.{settings['name']}"), keeping(folder, part, parts):
        yield


def _variable(settings: Settings) -> Any:
    return TypeAdapter(Variable).validate_python(settings)


def _grid(inputs: Any, with_shapes: bool = True) -> "Grid | None":
    from causalgrid.grid import Grid

    return Grid.load(inputs.grid, with_shapes) if inputs.get("grid") else None


def _read_netcdf(path: str, names: list[str] | None = None) -> "xr.Dataset":
    import xarray as xr

    from causalgrid.streaming import streamed

    # Units such as "days" are the user's text, and must not turn numbers into durations.
    with xr.open_dataset(path, engine="netcdf4", decode_timedelta=False) as dataset:
        unused = [name for name in dataset.data_vars if names is not None and name not in names]
        return streamed(dataset.drop_vars(unused))


def _write_netcdf(dataset: "xr.Dataset", path: str) -> None:
    with atomic(Path(path)) as draft:
        dataset.to_netcdf(draft, engine="netcdf4")
