"""What a chunker is, and what those built on a dependency parser share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from phicap.chunking.dependencies import Word, pair_from_parse
from phicap.chunking.pair import Pair
from phicap.files import cache_folder, cache_key, read_cached, write_once
from phicap.progress import in_batches
from phicap.settings import Settings, find_part, parse_settings

CAPTIONS_PER_CACHE_FILE = 1000


class ChunkerSettings(Settings):
    name: str


class Chunker(ABC):
    Settings: ClassVar[type[ChunkerSettings]] = ChunkerSettings

    def __init__(self, settings: Any, device: object = "auto") -> None:
        """`device` is as the config's, for a chunker that is a neural network."""
        self.settings = settings

    @property
    def identity(self) -> str:
        """What decides its phrases besides its code and settings, such as a model's version."""
        return ""

    @abstractmethod
    def chunk(self, captions: Sequence[str]) -> list[Pair]:
        """Takes captions as written. Each pair holds exactly `tokenize(caption)`."""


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


def parse_chunker(values: Mapping[str, Any]) -> ChunkerSettings:
    return parse_settings(_find_chunker(values.get("name")).Settings, values, "chunker")


def load_chunker(settings: ChunkerSettings, device: object = "auto") -> Chunker:
    return _find_chunker(settings.name)(settings, device)


def _find_chunker(name: object) -> type[Chunker]:
    kind: type[Chunker] = find_part(__package__, "chunker", name).CHUNKER
    return kind
