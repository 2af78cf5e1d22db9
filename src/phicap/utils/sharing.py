"""Leaving this machine's folders out of the pages and tables that users pass on."""

import os
import re
from collections.abc import Iterable
from itertools import count
from pathlib import PurePath

_PATH_START = re.compile(r"(?<![^\s(='\"])(?:/|[A-Za-z]:\\)")


def short_paths(paths: Iterable[object]) -> list[str]:
    """Cuts each absolute path to the fewest last parts that tell it from the others.

    A relative path stays as it was typed.
    """
    texts = list(map(str, paths))
    relative = {text for text in texts if not os.path.isabs(text)}
    parts = {text: PurePath(text).parts[1:] for text in texts if os.path.isabs(text)}
    deepest = max(map(len, parts.values()), default=0)
    for depth in count(1):
        short = {text: "/".join(path_parts[-depth:]) for text, path_parts in parts.items()}
        are_distinct = len(set(short.values()) - relative) == len(set(parts.values()))
        if are_distinct or depth >= deepest:
            break
    return [short.get(text, text) for text in texts]


def without_folders(message: str) -> str:
    """Cuts each absolute path in a message to its last part.

    A folder's name may hold spaces, so the file system is asked where the folders end.
    """
    kept = []
    done = 0
    for match in _PATH_START.finditer(message):
        start = match.start()
        if start < done:
            continue
        ends = (at + 1 for at in range(start, len(message)) if message[at] in "/\\")
        kept.append(message[done:start])
        done = max((end for end in ends if os.path.isdir(message[start:end])), default=start)
    return "".join(kept) + message[done:]
