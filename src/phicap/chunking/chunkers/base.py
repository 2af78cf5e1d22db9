"""What a chunker is, and what those built on a dependency parser share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from phicap.chunking.dependencies import Word, pair_from_parse
from phicap.chunking.language import WITHOUT_CHUNKER, require_english
from phicap.chunking.pair import Pair
from phicap.text.tokens import tokenize
from phicap.utils.files import cache_folder, cache_key, read_cached, write_once
from phicap.utils.limits import require_caption
from phicap.utils.progress import in_batches
from phicap.utils.registry import Registry
from phicap.utils.settings import Settings, parse_settings

CAPTIONS_PER_CACHE_FILE = 1000


class ChunkerSettings(Settings):
    name: str


class Chunker(ABC):
    Settings: ClassVar[type[ChunkerSettings]] = ChunkerSettings
    only_english = False
    """Whether captions in other languages must be refused."""

    def __init__(self, settings: Any, device: object = "auto") -> None:
        """`device` is as the config's, for a chunker that is a neural network."""
        self.settings = settings

    @property
    def identity(self) -> str:
        """What decides its phrases besides its code and settings, such as a model's version."""
        return ""

    @staticmethod
    def tokenize(caption: str) -> list[str]:
        """The words that a caption's pair must hold, whatever tokens the model has."""
        return tokenize(caption)

    @abstractmethod
    def chunk(self, captions: Sequence[str]) -> list[Pair]:
        """Takes captions as written."""


class ParserChunker(Chunker):
    """Caches parses too: parsing is the slow part, and outlives a change of rules."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """The parser and its version."""

    @abstractmethod
    def parse(self, captions: Sequence[str]) -> list[list[Word]]: ...

    def universal(self, parse: list[Word]) -> list[Word]:
        """`parse` in Universal Dependencies, for a parser that has a scheme of its own."""
        return parse

    def chunk(self, captions: Sequence[str]) -> list[Pair]:
        return list(map(pair_from_parse, captions, self.cached_parses(captions)))

    def cached_parses(self, captions: Sequence[str]) -> Iterator[list[Word]]:
        for batch in in_batches(captions, CAPTIONS_PER_CACHE_FILE, "parsing", "captions"):
            path = cache_folder("parses") / f"{cache_key(self.identity, list(batch))}.json"
            write_once(path, partial(self.parse, batch))
            parses = read_cached(path, partial(_parses, len(batch)))
            yield from map(self.universal, parses)


def _parses(count: int, stored: list[list[list[Any]]]) -> list[list[Word]]:
    return [[Word(*word) for word in parse] for parse, _ in zip(stored, range(count), strict=True)]


CHUNKERS: Registry[Chunker] = Registry(
    "chunker",
    Chunker,
    {
        "builtin": f"{__package__}.builtin:BuiltinChunker",
        "spacy": f"{__package__}.spacy:SpacyChunker",
        "stanza": f"{__package__}.stanza:StanzaChunker",
    },
)


def parse_chunker(values: Mapping[str, Any]) -> ChunkerSettings:
    return parse_settings(CHUNKERS.find(values.get("name")).Settings, values, "chunker")


def load_chunker(settings: ChunkerSettings, device: object = "auto") -> Chunker:
    return CHUNKERS.find(settings.name)(settings, device)


def chunk_captions(captions: Sequence[str], config: Mapping[str, Any], place: str) -> list[Pair]:
    """With the config's chunker. `place` says where the captions are from, for a message."""
    require_caption(max(captions, key=len, default=""), place)
    chunker = load_chunker(parse_chunker(config["chunker"]), config["device"])
    require_language(chunker, captions)
    return chunker.chunk(captions)


def require_language(chunker: Chunker, captions: Sequence[str]) -> None:
    if chunker.only_english:
        require_english(captions, f"chunker={chunker.settings.name}", WITHOUT_CHUNKER)
