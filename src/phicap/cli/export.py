"""Write only what captioning needs of a run, with a model card, to share it.

`--run` takes the result. It holds no path of this machine.

examples:
  phicap export runs/my-run --into model.zip
  phicap export runs/my-run --into my-model      a folder, to upload to the Hugging Face hub
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--into", type=Path, required=True, metavar="FILE.zip | FOLDER")


def run(options: Namespace) -> int:
    from phicap.pipelines.export import export
    from phicap.runs.finding import run_path

    export(run_path(options.run), options.into)
    print(options.into)
    return 0
