"""Write the best model in another format, run the file, and compare it with Keras."""

from collections.abc import Sequence
from pathlib import Path

from stepwell import console, startup
from stepwell.commands.arguments import model_parser
from stepwell.errors import InputError
from stepwell.run_folder import find_run


def main(arguments: Sequence[str]) -> int:
    parser = model_parser("export", __doc__)
    formats = ("litert", "litert-int8", "onnx", "saved_model", "h5")
    parser.add_argument("--format", required=True, choices=formats, type=str.lower)
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="in place of RUN/exports/"
    )
    flags = parser.parse_args(arguments)
    run = find_run(flags.run)
    startup.load_tensorflow()
    from stepwell.inference.exporting import export
    from stepwell.inference.formats import FORMATS
    from stepwell.inference.trained import Trained

    path = flags.output or run.path / "exports" / FORMATS[flags.format].file_name
    if path.suffix == ".keras":
        raise InputError(f"-o {path} names a Keras file, which {flags.format} is not")
    try:
        rows = export(Trained(run, flags.trust_code), flags.format, path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}") from error
    console.say(f"{console.table(rows)}\n\nWrote {console.short_path(path)}")
    return 0
