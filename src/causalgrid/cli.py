"""The command line. It only launches, so its imports wait until a command needs them."""

import argparse
import logging
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from causalgrid.errors import exit_on_error
from causalgrid.parallel.progress import log


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    cut = argv.index("--") if "--" in argv else len(argv)
    options = _parser().parse_args(argv[:cut])
    options.snakemake = argv[cut + 1 :]
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO)
    try:
        with exit_on_error():
            options.command(options)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        sys.exit(141)


def _init(options: argparse.Namespace) -> None:
    from causalgrid.simulate.examples import create_study

    config = create_study(options.folder, options.example, options.source)
    print(f"Wrote {config} and its data. Next: causalgrid run {shlex.quote(str(config))}")


def _check(options: argparse.Namespace) -> None:
    from causalgrid.workflow.describe import check_study

    check_study(options.config)


def _run(options: argparse.Namespace) -> None:
    from causalgrid.workflow.launch import launch
    from causalgrid.workflow.plan import make_plan

    plan = make_plan(options.config, options.out)
    launch(plan, options.cores, options.snakemake, options.slurm, options.scheduler)


def _archive(options: argparse.Namespace) -> None:
    from causalgrid.workflow.archives.write import write_archive
    from causalgrid.workflow.plan import make_plan

    write_archive(make_plan(options.config, options.out), options.file, options.with_inputs)
    inputs = "the inputs" if options.with_inputs else "the inputs' checksums, but not the inputs"
    print(f"Wrote {options.file}, with the results and {inputs}.")


def _verify(options: argparse.Namespace) -> None:
    from causalgrid.workflow.archives.verify import verify

    verify(options.file, options.inputs, options.out, options.cores)


def _version(options: argparse.Namespace) -> None:
    from importlib.metadata import version

    print("causalgrid", version("causalgrid"))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="causalgrid", description="Causal studies on maps.")
    parser.add_argument(
        "--version", dest="command", action="store_const", const=_version, help="show the version"
    )
    parser.set_defaults(command=lambda _: parser.error("give a command"))
    commands = parser.add_subparsers()

    def add(command: Callable[..., None], about: str, **more: Any) -> argparse.ArgumentParser:
        added = commands.add_parser(command.__name__[1:], help=about, description=about, **more)
        added.set_defaults(command=command)
        return added

    init = add(_init, "make a study folder, with a config and its data")
    init.add_argument("folder", metavar="DIR", type=Path)
    init.add_argument("--example", choices=["simulated", "iraq"], default="simulated")
    init.add_argument("--source", metavar="URL", help="a mirror of the example's files")

    check = add(_check, "validate a config and its inputs; fit nothing")
    run = add(_run, "run a study", epilog="Arguments after -- go to Snakemake, such as --dry-run.")
    archive = add(_archive, "put a finished study into one zip file")
    verify = add(_verify, "run an archived study again, and compare the results")
    for command in (check, run, archive):
        command.add_argument("config", metavar="CONFIG", type=Path)
    for command in (archive, verify):
        command.add_argument("file", metavar="ZIP", type=Path)
    for command, about in (
        (run, "where the results go; default: results/ beside the config"),
        (archive, "where the results are; default: results/ beside the config"),
        (verify, "where to unpack and run it; default: NAME-verified/ beside it"),
    ):
        command.add_argument("--out", metavar="DIR", type=Path, help=about)
    for command in (run, verify):
        command.add_argument("--cores", metavar="N", type=_count, help="default: all")

    run.add_argument("--slurm", action="store_true", help="submit the jobs to Slurm")
    run.add_argument(
        "--scheduler", metavar="ADDRESS", help="fit on a running Dask cluster: tcp://HOST:PORT"
    )
    archive.add_argument(
        "--with-inputs", action="store_true", help="include the input files, if you may share them"
    )
    verify.add_argument(
        "--inputs", metavar="DIR", type=Path, help="where to look for them; default: beside it"
    )
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number from 1")
    return int(text)
