"""The `stepwell` command: picks the subcommand, and turns errors into exit statuses."""

import importlib
import io
import signal
import sys
from collections.abc import Sequence

from stepwell import console
from stepwell.errors import InputError, StepwellError, Stopped, suggest

COMMANDS = {
    "train": "Train one model, or a sweep with -m",
    "resume": "Continue or extend a run or a sweep, in its own folder",
    "inspect": "Show how the data was read",
    "schedule": "Show the learning-rate curve before training",
    "find-lr": "Run a learning-rate range test and suggest optimizer.lr",
    "evaluate": "Score the best model, on the run's data or on other data",
    "predict": "Write a CSV of predictions",
    "export": "Write the model as LiteRT, ONNX, SavedModel or .h5, and check it",
    "report": "Write report.html for a run, several runs or a sweep",
}
USAGE = "\n".join(
    [
        "usage: stepwell COMMAND [ARGUMENT...]\n",
        *(f"  {name:10}{job}" for name, job in COMMANDS.items()),
        "\n`stepwell COMMAND --help` tells more.",
    ]
)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        console.say(USAGE)
        return 0
    try:
        if command not in COMMANDS:
            raise InputError(
                f"Unknown command '{command}'. {suggest(command, COMMANDS, 'Commands')}"
            )
        return importlib.import_module(f"stepwell.commands.{command.replace('-', '_')}").main(rest)
    except StepwellError as error:
        console.say(str(error) if isinstance(error, Stopped) else f"Error: {error}", sys.stderr)
        return error.exit_status
    except MemoryError:
        console.say("Error: There is not enough memory.", sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
