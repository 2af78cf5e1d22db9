"""The captions in one cell: a text, a list of them, a record, or a conversation."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from phicap.data.listing import Listing
from phicap.data.readers.columns import PREDICTION, column_key, is_caption_key, listed
from phicap.data.shards.members import Embedded
from phicap.errors import PhicapError
from phicap.text.shapes import is_single_word

# pandas, NumPy, R and databases print a list of captions into one cell.
PRINTED_LIST = re.compile(
    r"""\s*(?:array\(|c(?=\())?[\[({]\s*(?:\]|(?:(?:nan|None|null),?\s+)*(?:\{|np\.str_\()?['"])"""
)
FLAGS = ("is_rejected", "is_precanned")  # VizWiz's
ANSWERERS = ("gpt", "assistant", "model")


class Answer(NamedTuple):
    """The place of a conversation's answer among its turns, and the key of its text."""

    turn: int
    key: str


def captions_in(value: object, listing: Listing, where: str) -> Iterator[str]:
    """Yields the captions in a cell's value. `where` names the cell in a message."""
    value = unprinted(value, where)
    if isinstance(value, dict):
        if not is_flagged(value, listing, where):
            yield from captions_in(value[caption_key(value, where)], listing, where)
    elif isinstance(value, list) and are_single_words(value):
        # `content.py` decides, for the whole file, whether they stay joined.
        caption = " ".join(value).strip()
        listing.word_lists[caption] = value
        yield caption
    elif isinstance(value, list) and (answer := answer_in(value, where)):
        yield from captions_in(value[answer.turn].get(answer.key), listing, where)
    elif isinstance(value, list):
        for item in value:
            yield from captions_in(item, listing, where)
    elif isinstance(value, bytes | Embedded):
        raise PhicapError(f"{where}: expected text, but found bytes.")
    else:
        yield "" if value is None else str(value)


def unprinted(value: object, where: str) -> object:
    """Returns the list that was printed into a cell, or any other value as it is."""
    if isinstance(value, str) and PRINTED_LIST.match(value) and value.rstrip()[-1] in "])}":
        return _parse_printed_list(value.strip(), where)
    return value


def are_single_words(items: list[Any]) -> bool:
    return len(items) > 1 and all(isinstance(item, str) and is_single_word(item) for item in items)


def has_flag(record: Mapping[str, Any]) -> bool:
    return any(str(record[flag]).lower() in ("true", "1") for flag in FLAGS if flag in record)


def is_flagged(record: Mapping[str, Any], listing: Listing, where: str) -> bool:
    """Says whether a record is flagged as rejected or canned, and if so notes it in `listing`.

    VizWiz's own scorer leaves such captions out.
    """
    flagged = has_flag(record)
    if flagged:
        listing.flagged.append(where.removeprefix(f"{listing.source}, "))
    return flagged


def caption_key(record: Mapping[str, Any], where: str) -> str:
    """Returns a record's one key that is named as a caption or a text.

    Failing those, a key such as `generated_text` counts, which transformers' pipelines write.
    """
    names = {
        key: column_key(str(key)) for key, value in record.items() if isinstance(value, str | list)
    }
    keys = [key for key, name in names.items() if is_caption_key(name)]
    if not keys:
        keys = [
            key for key, name in names.items() if PREDICTION.fullmatch(name) and name != "model"
        ]
    if len(keys) != 1:
        raise PhicapError(
            f'{where}: expected text, or a record with one key such as "caption", but found one '
            f"with {listed(list(map(str, record)))}."
        )
    return keys[0]


def answer_in(turns: list[Any], where: str) -> Answer | None:
    """Returns where a conversation's one answer is, or None if `turns` is any other list.

    Conversations are recognised as LLaVA and chat templates write them.
    """
    are_turns = all(isinstance(turn, dict) and turn.keys() & {"from", "role"} for turn in turns)
    if not turns or not are_turns:
        return None
    speakers = [str(turn.get("from") or turn.get("role")).lower() for turn in turns]
    answers = [at for at, speaker in enumerate(speakers) if speaker in ANSWERERS]
    if len(answers) != 1:
        raise PhicapError(
            f"{where}: the conversation has {len(answers)} answers. Only a single one is a caption."
        )
    return Answer(answers[0], "value" if "value" in turns[answers[0]] else "content")


def _parse_printed_list(cell: str, where: str) -> object:
    """Returns the list that was printed into a cell, or the cell if it only looks like one."""
    has_commas = re.search(r"""['"],\s*['"]""", cell)
    # NumPy prints no commas, and Python would join what it prints into one string.
    source = cell if has_commas else re.sub(r"""(['"]|\bnan)\s+(?=['"]\w|nan\b)""", r"\1,", cell)
    try:
        # Python warns of a backslash that escapes nothing.
        with warnings.catch_warnings(action="ignore"):
            value = _value(ast.parse(source, mode="eval").body)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        if not has_commas:  # As in: ("Stop" on a sign)
            return cell
        raise PhicapError(
            f"{where}: {cell[:60]!r} looks like a list of captions, but its quotes do not pair. "
            "Give each caption a row of its own."
        ) from error
    return value


def _value(node: ast.expr | None) -> object:
    """Evaluates a literal as `ast.literal_eval` does, but also `nan` and `array([…])`."""
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Call(args=items):
            return list(map(_value, items))
        case ast.Dict(keys, values):
            return {str(_value(key)): _value(item) for key, item in zip(keys, values, strict=True)}
        case ast.Name("nan" | "null" | "NA" | "NULL" | "NaN"):
            return "nan"
        case ast.Name("true" | "false" as truth):
            return truth == "true"
        case ast.Constant(value):
            return value
    raise ValueError("not a literal")
