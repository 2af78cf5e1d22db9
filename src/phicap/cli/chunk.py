"""Show captions' abbreviated sentences and noun phrases.

examples:
  phicap chunk "The man in the gray shirt is pulling the large tricycle."
  phicap chunk --file captions.txt --json
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from phicap.errors import PhicapError
from phicap.utils.terminal import printable_field


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "arguments",
        nargs="*",
        metavar="CAPTION | KEY=VALUE",
        help="captions, and overrides such as chunker=spacy",
    )
    parser.add_argument("--file", help="a UTF-8 file with one caption a line; - is standard input")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def run(options: Namespace) -> int:
    from phicap.chunking.chunkers.base import chunk_captions
    from phicap.cli.output import print_json
    from phicap.launch.arguments import OVERRIDE
    from phicap.launch.overrides import compose_config
    from phicap.utils.files import read_text
    from phicap.utils.limits import MAX_CAPTION_FILE_BYTES

    def is_override(text: str) -> bool:
        # "E=mc2 on a blackboard" is a caption.
        return bool(OVERRIDE.match(text)) and (" " not in text or text.startswith("chunker."))

    config = compose_config([text for text in options.arguments if is_override(text)])
    captions = [text for text in options.arguments if not is_override(text)]
    if options.file:
        path = Path(options.file)
        text = sys.stdin.read() if options.file == "-" else read_text(path, MAX_CAPTION_FILE_BYTES)
        captions += [line.strip() for line in text.split("\n") if line.strip()]
    if not captions:
        raise PhicapError(
            f"{options.file} has no captions."
            if options.file
            else "Give a caption, or --file FILE."
        )

    pairs = chunk_captions(captions, config, options.file or "chunk")
    for caption, pair in zip(captions, pairs, strict=True):
        if options.json:
            print_json({"caption": caption, "sentence": pair.sentence, "phrases": pair.phrases})
        else:
            print(printable_field(caption))
            print(f"  sentence: {pair.sentence}\n  phrases:  {' | '.join(pair.phrases)}")
    return 0
