"""Testing a reading of a caption file against what the file holds, before it is accepted."""

import re
from collections.abc import Callable, Sequence

from phicap.data.captions import problem
from phicap.data.listing import Listing, NotCaptions
from phicap.data.readers.columns import ColumnNames, listed
from phicap.data.readers.sidecars import is_one_text
from phicap.errors import PhicapError, some
from phicap.text.function_words import is_content_word
from phicap.text.shapes import is_number, is_prose, is_single_word

# What training code puts around a caption, and what decoders then leave in their results.
MARKER = re.compile(
    r"</?(?:s|start|end|bos|eos|sos|pad)>|\[(?:cls|sep|pad|start|end|bos|eos|sos)\]"
    r"|<(?:start|begin|end)_of_\w+>|<[|｜](?!unk)[\w▁]+[|｜]>|\b(?:startseq|endseq)\b",
    re.IGNORECASE,
)
MARKERS_NOTE = "Images whose captions have markers such as <start>, which are taken out"
JOINED_NOTE = (
    "Images with a text whose lines, or parts between |, are read as one caption unless you set "
    "data.parts=several"
)
NEARLY_ALL = 0.9
RARE = 0.1
# Single words pass as a small trial if there are fewer than these, in all and for each image.
TRIAL_WORDS = 10
TRIAL_WORDS_PER_IMAGE = 4


def accepted(listing: Listing, named: ColumnNames) -> Listing:
    """Mends what is sure to be misread, and refuses a reading that gives no sentences."""
    if named.version == 1:
        _separate_word_lists(listing)
        return listing
    _settle_word_lists(listing, named)
    _settle_joined_texts(listing, named)
    marked = []
    for image in listing.images:
        if any(map(MARKER.search, image.captions)):
            image.captions = list(map(without_markers, image.captions))
            marked.append(image.name)
    listing.problems += problem(MARKERS_NOTE, marked)
    if not (named.caption or named.parts):
        _require_sentences(listing, named)
    return listing


def without_markers(caption: str) -> str:
    return " ".join(MARKER.sub(" ", caption).split()) if MARKER.search(caption) else caption


def _settle_word_lists(listing: Listing, named: ColumnNames) -> None:
    """Decides, for the whole file, whether a list of single words is one caption or several.

    Such a list may be a tokenized caption, or tags. Raises if the words do not show which.
    """
    if not listing.word_lists:
        return
    captions = [caption for image in listing.images for caption in image.captions]
    lists = [listing.word_lists[text] for text in captions if text in listing.word_lists]
    is_rare = 2 * len(lists) < len(captions)
    if named.parts == "several" or (is_rare and not named.parts):
        _separate_word_lists(listing)
        return
    like_sentences = sum(not all(map(is_content_word, words)) for words in lists)
    if not named.parts and 2 * like_sentences < len(lists):
        raise PhicapError(
            f"{listing.source} has lists of single words, such as {listed(lists[0])}. Set "
            "data.parts=one if each list is one caption, or data.parts=several if each word is."
        )
    listing.problems.append("Each list of single words is read as one caption")


def _separate_word_lists(listing: Listing) -> None:
    """Makes each word a caption of its own, in the captions that were joined from a list."""
    if not listing.word_lists:
        return
    for image in listing.images:
        parts = (listing.word_lists.get(text, [text]) for text in image.captions)
        image.captions = [caption for captions in parts for caption in captions]


def _settle_joined_texts(listing: Listing, named: ColumnNames) -> None:
    """Decides, for the whole file, whether a text's lines or parts between `|` are captions.

    Raises if the user has not said which, unless such texts are rare or read as one description.
    """
    if named.parts == "several":
        for image in listing.images:
            parts = [part for text in image.captions for part in parts_of(text)]
            image.captions = listing.checked(image.name, parts)
    listing.joined.clear()
    if named.parts:
        return
    texts = [(image.name, text) for image in listing.images for text in image.captions]
    joined = [(name, text) for name, text in texts if _has_several_sentences(text)]
    doubtful = [name for name, text in joined if not _is_one_description(text, named)]
    if len(doubtful) > RARE * len(texts):
        raise _joined_texts_error(listing, doubtful[0])
    listing.problems += problem(JOINED_NOTE, list(dict.fromkeys(name for name, _ in joined)))


def parts_of(text: str) -> list[str]:
    """Returns a text's lines or, if it has only one, its parts between `|`."""
    separator = "\n" if "\n" in text else "|"
    parts = [part.strip() for part in text.split(separator)]
    return list(filter(None, parts)) or [text]


def _has_several_sentences(text: str) -> bool:
    if "\n" not in text and "|" not in text:
        return False
    return sum(map(is_prose, parts_of(text))) > 1


def _is_one_description(text: str, named: ColumnNames) -> bool:
    """Says whether a text's lines belong together, as those of a system's one answer do."""
    return "\n" in text and (named.of_results or is_one_text(parts_of(text)))


def _joined_texts_error(listing: Listing, example: str) -> PhicapError:
    message = (
        f"{listing.described}: texts such as that of {example} have several sentences, on lines "
        "or between |. Set data.parts=several if each is a caption, or data.parts=one if the whole "
        "text is."
    )
    if listing.rivals:
        message += (
            f"\nOr the captions may be in {listed(listing.rivals)}. "
            "Choose the column with data.caption_column."
        )
    return PhicapError(message)


def _require_sentences(listing: Listing, named: ColumnNames) -> None:
    """Raises if nearly all captions are numbers or single words, as those of a wrong column are."""
    captions = [text for image in listing.images for text in image.captions if text]
    if _nearly_all(is_number, captions):
        kind = "numbers"
    # A poor system may well write single words, so results are not refused for that.
    elif _nearly_all(is_single_word, captions) and not named.of_results:
        kind = "single words"
        # A handful, one for each image and with no other column to take, is just a small trial.
        trial_size = min(TRIAL_WORDS, TRIAL_WORDS_PER_IMAGE * len(listing.images))
        if not listing.rivals and len(captions) < trial_size:
            return
    else:
        return
    others = f" These columns hold sentences: {listed(listing.rivals)}." if listing.rivals else ""
    raise NotCaptions(
        f"{listing.described}: the captions would be {kind}, such as "
        f"{some([repr(text[:30]) for text in captions[:3]])}.{others}\n"
        "Name the right column with data.caption_column, or set data.parts=several if each of "
        "these is a caption."
    )


def _nearly_all(test: Callable[[str], bool], captions: Sequence[str]) -> bool:
    """Says whether nearly all captions pass `test`. It stops as soon as too many have failed."""
    failures_left = (1 - NEARLY_ALL) * len(captions)
    for caption in captions:
        if not test(caption):
            failures_left -= 1
            if failures_left < 0:
                return False
    return bool(captions)
