"""The command line. It only launches, so its imports wait until a command needs them."""

import argparse
import logging
import sys
from pathlib import Path

from causalgrid.errors import exit_on_error
from causalgrid.progress import log


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    cut = argv.index("--") if "--" in argv else len(argv)
    options = _parser().parse_args(argv[:cut])
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO)
    try:
        with exit_on_error():
            _dispatch(options, argv[cut + 1 :])
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        sys.exit(141)


def _dispatch(options: argparse.Namespace, snakemake_args: list[str]) -> None:
    if options.command == "init":
        from causalgrid.simulate.examples import create_study

        config = create_study(options.folder, options.example, options.source)
        print(f"Wrote {config} and its data. Next: causalgrid run {config}")
    elif options.command == "check":
        from causalgrid.running.describe import check_study

        check_study(options.config)
    else:
        from causalgrid.running.launch import launch
        from causalgrid.running.plan import make_plan

        launch(
            make_plan(options.config, options.out),
            options.cores,
            snakemake_args,
            options.slurm,
            options.scheduler,
        )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="causalgrid", description="Causal studies on maps.")
    commands = parser.add_subparsers(dest="command", required=True)

    init = commands.add_parser("init", help="make a study folder, with a config and its data")
    init.add_argument("folder", metavar="DIR", type=Path)
    init.add_argument("--example", choices=["simulated", "iraq"], default="simulated")
    init.add_argument("--source", metavar="URL", help="a mirror of the example's files")

    check = commands.add_parser("check", help="validate a config and its inputs; fit nothing")
    check.add_argument("config", metavar="CONFIG", type=Path)

    run = commands.add_parser(
        "run", help="run a study", epilog="Arguments after -- go to Snakemake, such as --dry-run."
    )
    run.add_argument("config", metavar="CONFIG", type=Path)
    run.add_argument("--out", metavar="DIR", type=Path, help="default: results/ beside the config")
    run.add_argument("--cores", metavar="N", type=_count, help="default: all")
    run.add_argument("--slurm", action="store_true", help="submit the jobs to Slurm")
    run.add_argument(
        "--scheduler", metavar="ADDRESS", help="fit on a running Dask cluster: tcp://HOST:PORT"
    )
    return parser


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number from 1")
    return int(text)
