"""The arguments that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from stepwell.config.job import Composer
from stepwell.reports.charts import check_output


def chart_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"stepwell {command}", description=description)
    parser.add_argument("overrides", metavar="OVERRIDE", nargs="*", help="as for training")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="a .png, .svg or .csv file"
    )
    parser.add_argument(
        "--config-dir", action="append", default=[], help="a further folder of configs"
    )
    return parser


def parse(
    parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> tuple[argparse.Namespace, Composer]:
    flags = parser.parse_intermixed_args(arguments)
    check_output(flags.output)
    return flags, Composer(flags.config_dir)


def model_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"stepwell {command}", description=description)
    parser.add_argument("run", metavar="RUN", help="a run's or sweep's folder, or `last`")
    parser.add_argument(
        "--trust-code", action="store_true", help="run the Python code that the run names"
    )
    return parser
