"""What a chunker is, and what those built on a dependency parser share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from phicap.chunking.dependencies import Word, pair_from_parse
from phicap.chunking.language import WITHOUT_CHUNKER, require_english
from phicap.chunking.pair import Pair
from phicap.data.settings import DataSettings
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
    """Finds the noun phrases of captions. A subclass implements `chunk`."""

    Settings: ClassVar[type[ChunkerSettings]] = ChunkerSettings
    only_english = False
    """Whether captions in other languages must be refused."""

    def __init__(self, settings: Any, device: object = "auto") -> None:
        """`device` is the config's `device`. Only a chunker that is a neural network needs it."""
        self.settings = settings

    @property
    def identity(self) -> str:
        """Returns what decides the phrases besides code and settings, such as a model's version."""
        return ""

    @staticmethod
    def tokenize(caption: str) -> list[str]:
        """Returns the words that a caption's pair must hold, whatever tokens the model has."""
        return tokenize(caption)

    @abstractmethod
    def chunk(self, captions: Sequence[str]) -> list[Pair]:
        """Returns a pair for each caption. The captions are as written, not tokenized."""


class ParserChunker(Chunker):
    """A chunker that reads the phrases off a dependency parse.

    It caches the parses, because parsing is the slow part and outlives a change of the rules.
    """

    @property
    @abstractmethod
    def identity(self) -> str:
        """Returns the parser's name and version."""

    @abstractmethod
    def parse(self, captions: Sequence[str]) -> list[list[Word]]:
        """Returns each caption's dependency parse, in the parser's own scheme."""

    def universal(self, parse: list[Word]) -> list[Word]:
        """Returns `parse` in Universal Dependencies. A parser with another scheme overrides it."""
        return parse

    def chunk(self, captions: Sequence[str]) -> list[Pair]:
        return list(map(pair_from_parse, captions, self.cached_parses(captions)))

    def cached_parses(self, captions: Sequence[str]) -> Iterator[list[Word]]:
        """Yields each caption's parse in Universal Dependencies, from the cache if it is there."""
        for batch in in_batches(captions, CAPTIONS_PER_CACHE_FILE, "parsing", "captions"):
            path = cache_folder("parses") / f"{cache_key(self.identity, list(batch))}.json"
            write_once(path, partial(self.parse, batch))
            parses = read_cached(path, partial(_parses, len(batch)))
            yield from map(self.universal, parses)


def _parses(count: int, stored: list[list[list[Any]]]) -> list[list[Word]]:
    """Rebuilds the parses of a cache file. Raises ValueError unless there are `count` of them."""
    return [[Word(*word) for word in parse] for parse, _ in zip(stored, range(count), strict=True)]


CHUNKERS: Registry[Chunker] = Registry(
    "chunker",
    Chunker,
    {
        "builtin": f"{__package__}.builtin:BuiltinChunker",
        "corenlp": f"{__package__}.corenlp:CoreNLPChunker",
        "spacy": f"{__package__}.spacy:SpacyChunker",
        "stanza": f"{__package__}.stanza:StanzaChunker",
    },
)


def parse_chunker(values: Mapping[str, Any]) -> ChunkerSettings:
    """Returns the `chunker` config, checked against the settings of the chunker that it names."""
    return parse_settings(CHUNKERS.find(values.get("name")).Settings, values, "chunker")


def load_chunker(settings: ChunkerSettings, device: object = "auto") -> Chunker:
    return CHUNKERS.find(settings.name)(settings, device)


def chunk_captions(captions: Sequence[str], config: Mapping[str, Any], place: str) -> list[Pair]:
    """Chunks captions with the config's chunker. `place` names their source in a message."""
    require_caption(max(captions, key=len, default=""), place)
    chunker = load_chunker(parse_chunker(config["chunker"]), config["device"])
    require_language(chunker, captions)
    return chunker.chunk(captions)


def require_training_language(
    chunker: Chunker, captions: Sequence[str], data: DataSettings
) -> None:
    """Refuses training captions that the chunker cannot read. `data.version=1` takes any."""
    if data.version > 1:
        require_language(chunker, captions)


def require_language(chunker: Chunker, captions: Sequence[str]) -> None:
    """Refuses captions in another language, if the chunker reads only English."""
    if chunker.only_english:
        require_english(captions, f"chunker={chunker.settings.name}", WITHOUT_CHUNKER)
