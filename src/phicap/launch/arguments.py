"""Overrides of the config, as a command's arguments or as a dict of the Python API gives them.

Both become `Overrides` at once, and no other module takes their text apart.
Hydra is slow to import, so its parser is loaded only for an argument that needs it.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

from phicap.errors import PhicapError, first_line
from phicap.utils.settings import flatten

# A part of a model may have a key `reuse`, which names a run that has trained that part.
REUSE_KEYS = "model.*.reuse"
# These keys' values are taken as they are typed, and never pass through Hydra's grammar.
PATH_KEYS = (
    "data.root",
    "data.captions",
    "data.images",
    "data.features",
    "data.image_column",  # Not paths, but as free in their spelling.
    "data.caption_column",
    "data.split_column",
    "data.table",
    "results.image_column",
    "results.caption_column",
    "results.table",
    "data.regions",
    "data.region_images",
    "data.phrases",
    "data.text",
    "encoder.weights",
    REUSE_KEYS,
    "search.prompt",
    "init_from",
    "run_dir",
)
OVERRIDE = re.compile(r"\+{0,2}[A-Za-z_][\w.]*=")
QUOTED = re.compile(r"""(['"])(.*)\1""")
BARE_WORD = re.compile(r"[A-Za-z_/][\w./-]*", re.ASCII)
HYDRAS_WORDS = ("null", "true", "false", "inf", "nan")


@dataclass(frozen=True)
class Swept:
    """The value of a key that a sweep varies."""

    options: tuple[Any, ...]
    """This is empty for a sweep that lists no values, such as `range(1,5)` or `glob(*)`."""


@dataclass(frozen=True)
class Override:
    """A new value for one key of the config, or a choice in one of its groups."""

    key: str
    value: Any
    prefix: str = ""
    """As in Hydra, `+` and `++` add a key that the config lacks, and `~` deletes one."""
    argument: str | None = None
    """This is the command's argument, or None for a value that came from Python or a file."""

    @classmethod
    def parse(cls, argument: str) -> "Override":
        """Reads one argument of a command, such as `train.epochs=3`."""
        prefix, key, text = split_argument(argument)
        if text is None and prefix != "~":
            raise PhicapError(f"Expected KEY=VALUE, such as data=flickr8k, but got {argument!r}.")
        if text is None or not is_path_key(key):
            return cls(key, _parsed_by_hydra(argument), prefix, argument)
        if text == "null":
            return cls(key, None, prefix, argument)
        quoted = QUOTED.fullmatch(text)  # Hydra's users are used to quoting a path.
        return cls(key, _path(key, quoted[2] if quoted else text), prefix, argument)

    @classmethod
    def of(cls, name: str, value: object) -> "Override":
        """Takes one entry of a dict, such as `{"train.epochs": 3}`."""
        prefix, key, _ = split_argument(name)
        plain = _plain(value)
        if plain is None or not is_path_key(key):
            return cls(key, plain, prefix)
        if isinstance(plain, Swept):
            raise PhicapError(f"{key} is a path, and cannot be swept. Give it in the config.")
        return cls(key, _path(key, str(plain)), prefix)

    @property
    def is_path(self) -> bool:
        return is_path_key(self.key)

    @property
    def is_swept(self) -> bool:
        return isinstance(self.value, Swept)

    @property
    def is_hydras_own(self) -> bool:
        """Says whether this sets up Hydra, as `hydra/launcher=slurm_1gpu` does, and not the run."""
        return self.key.startswith(("hydra.", "hydra/"))

    @property
    def config_value(self) -> Any:
        """Returns the value for OmegaConf. Only in an argument does `${...}` refer to a key."""
        return self.value if self.argument else _without_interpolation(self.value)

    def __str__(self) -> str:
        """Returns the override as a user would type it, for a run's record and for Hydra."""
        if self.argument:
            return self.argument
        if self.is_path and self.value is not None and not _is_bare(self.value):
            return f"{self.prefix}{self.key}='{self.value}'"
        return f"{self.prefix}{self.key}={_spelled(self.value)}"


class Overrides:
    """Overrides in the order in which they apply, so that the last one for a key wins."""

    def __init__(self, overrides: Iterable[Override] = ()) -> None:
        self._overrides = tuple(overrides)

    @classmethod
    def parse(cls, arguments: Iterable[str]) -> "Overrides":
        """Reads a command's `KEY=VALUE` arguments."""
        return cls(map(Override.parse, arguments))

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Overrides":
        """Takes a dict, whose keys may be dotted or nested."""
        return cls(Override.of(key, value) for key, value in flatten(config).items())

    def __iter__(self) -> Iterator[Override]:
        return iter(self._overrides)

    def __add__(self, later: "Overrides") -> "Overrides":
        return Overrides([*self, *later])

    def __contains__(self, key: str) -> bool:
        return key in self._by_key()

    def get(self, key: str, default: Any = None) -> Any:
        """Returns the value that a dotted key is given, or `default` if it is given none."""
        return self._by_key().get(key, default)

    def values(self) -> dict[str, Any]:
        """Returns the values by dotted key, for a command that cannot sweep."""
        for override in self:
            if override.is_swept:
                raise PhicapError(f"{override}: give one value. Only `train -m` sweeps.")
        return self._by_key()

    def where(self, is_wanted: Callable[[Override], bool]) -> "Overrides":
        """Returns those of the overrides that `is_wanted` accepts."""
        return Overrides(filter(is_wanted, self))

    def without_repeats(self) -> "Overrides":
        """Returns each key's last override, in the place of its first, as Hydra's sweeper does."""
        last = {(override.prefix, override.key): override for override in self}
        return Overrides(last.values())

    def first_of_sweep(self) -> "Overrides":
        """Gives each swept key the first value that it lists, and drops one that lists none."""
        first = []
        for override in self:
            if not override.is_swept:
                first.append(override)
            elif options := override.value.options:
                first.append(replace(override, value=options[0], argument=None))
        return Overrides(first)

    def arguments(self) -> list[str]:
        """Returns the overrides as a user would type them."""
        return [str(override) for override in self]

    def _by_key(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for override in self:
            values |= flatten({override.key: override.value})
        return values


def separate(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the files and the overrides. A file that exists is one, even if called `lr=0.1`."""
    files: list[str] = []
    overrides: list[str] = []
    for argument in arguments:
        is_override = OVERRIDE.match(argument) and not os.path.lexists(argument)
        (overrides if is_override else files).append(argument)
    return files, overrides


def override_values(arguments: Sequence[str]) -> dict[str, Any]:
    """Returns the values of a command's `KEY=VALUE` arguments, by dotted key."""
    return Overrides.parse(arguments).values()


def split_argument(argument: str) -> tuple[str, str, str | None]:
    """Returns an argument's prefix, its key, and the text after its `=`, if it has one."""
    name, equals, text = argument.partition("=")
    key = name.lstrip("+~")
    return name.removesuffix(key), key, text if equals else None


def is_path_key(key: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in PATH_KEYS)


def _path(key: str, text: str) -> str:
    if not text:  # Mostly a shell variable that was not set.
        raise PhicapError(f"{key}= names no path. Give one, or null for the default.")
    return os.path.expanduser(text)


def _parsed_by_hydra(argument: str) -> Any:
    """Returns the value of an argument in Hydra's grammar."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import ChoiceSweep, QuotedString
    from hydra.errors import OverrideParseException

    try:
        (parsed,) = OverridesParser.create().parse_overrides([argument])
    except OverrideParseException as error:
        raise PhicapError(f"Cannot read {argument!r}: {first_line(error)}") from error
    value = parsed.value()
    if not parsed.is_sweep_override():
        return value
    listed = value.list if isinstance(value, ChoiceSweep) else []
    options = [option.text if isinstance(option, QuotedString) else option for option in listed]
    return Swept(tuple(options))


def _plain(value: object) -> Any:
    """Returns a caller's value in the types that a config holds: a path as text, say."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Swept):
        return Swept(tuple(map(_plain, value.options)))
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _without_interpolation(value: Any) -> Any:
    """Escapes each `${` in a value's texts, so that OmegaConf gives them back as they are."""
    if isinstance(value, list):
        return [_without_interpolation(item) for item in value]
    if isinstance(value, str):
        # Backslashes are special only right before it, and are doubled there.
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return value


def _is_bare(text: str) -> bool:
    """Says whether Hydra reads a text as that text even without quotes."""
    return text.lower() not in HYDRAS_WORDS and bool(BARE_WORD.fullmatch(text))


def _spelled(value: Any) -> str:
    """Returns a value in Hydra's grammar."""
    if isinstance(value, Swept):
        return ",".join(map(_spelled, value.options))
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if value is None:
        return "null"
    if not isinstance(value, str) or _is_bare(value):
        return str(value)
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(_without_interpolation(value), Quote.single).with_quotes()
