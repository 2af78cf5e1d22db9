"""Finding a model, an encoder or another replaceable part by its name.

A name means one of phicap's own classes, one that an installed package offers as an entry point,
or one that was registered by a call. So a run folder cannot name any other code.
"""

import inspect
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar, cast

from phicap.errors import PhicapError, first_line
from phicap.utils.files import cache_key

T = TypeVar("T")
KINDS = ("model", "encoder", "chunker", "metric", "swell", "reranker")
GROUPS = {f"phicap.{kind}s": kind for kind in KINDS}


@dataclass(frozen=True)
class Plugin:
    source: EntryPoint | type
    config: Mapping[str, Any]
    """These are the defaults of a part that was registered by a call. A package has files."""

    @property
    def package(self) -> str | None:
        distribution = self.source.dist if isinstance(self.source, EntryPoint) else None
        return distribution.name if distribution else None


_registered: dict[tuple[str, str], Plugin] = {}


def plugins() -> dict[tuple[str, str], list[Plugin]]:
    """Returns the plug-ins by kind and name. A call in Python wins over an entry point."""
    folders = tuple((x, os.stat(x).st_mtime_ns) for x in sys.path if os.path.isdir(x))
    return _installed(folders) | {key: [plugin] for key, plugin in _registered.items()}


@lru_cache(maxsize=1)
def _installed(_folders: object) -> dict[tuple[str, str], list[Plugin]]:
    """The argument changes when a package is installed, which a notebook may do as it runs."""
    found: dict[tuple[str, str], list[Plugin]] = {}
    points = entry_points()
    for group, kind in GROUPS.items():
        for point in points.select(group=group):
            found.setdefault((kind, point.name), []).append(Plugin(point, {}))
    return found


class Registry(Generic[T]):
    def __init__(self, kind: str, base: type, builtin: Mapping[str, str]) -> None:
        """`builtin` has each class as `module:Class`, so that only a chosen one is imported."""
        self.kind, self.base, self.builtin = kind, base, builtin

    def names(self) -> list[str]:
        return sorted({*self.builtin, *(name for kind, name in plugins() if kind == self.kind)})

    def find(self, name: object) -> type[T]:
        offers = plugins().get((self.kind, str(name)), [])
        if len(offers) + (str(name) in self.builtin) > 1:
            packages = [str(x.package) for x in offers] + ["phicap"] * (name in self.builtin)
            raise PhicapError(f"{' and '.join(packages)} both have {self.kind}={name}. Keep one.")
        if str(name) not in self.builtin and not offers:
            choices = ", ".join(self.names()) or "none, since no plug-in has one"
            raise PhicapError(f"Unknown {self.kind}={name}. Choose from: {choices}.")
        found: Any = (
            self._load(name, offers[0]) if offers else resolve_name(self.builtin[str(name)])
        )
        return self._checked(name, found)

    def family(self, name: str) -> str | None:
        """Returns the name of the nearest of phicap's own classes that a plug-in derives from."""
        names = {place: builtin for builtin, place in self.builtin.items()}
        places = (f"{base.__module__}:{base.__name__}" for base in self.find(name).__mro__)
        return next((names[place] for place in places if place in names), None)

    def register(self, name: str, part: type[T], config: Mapping[str, Any]) -> None:
        if name in self.builtin:
            raise PhicapError(f"phicap has its own {self.kind}={name}. Choose another name.")
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise PhicapError(f"The name {name!r} must be letters, digits and underscores.")
        _registered[self.kind, name] = Plugin(self._checked(name, part), config)

    def _load(self, name: object, plugin: Plugin) -> object:
        try:
            return plugin.source.load() if isinstance(plugin.source, EntryPoint) else plugin.source
        except (ImportError, AttributeError) as error:
            raise PhicapError(
                f"Cannot load {self.kind}={name} from {plugin.package}: {first_line(error)}."
            ) from error

    def _checked(self, name: object, part: Any) -> type[T]:
        if not (isinstance(part, type) and issubclass(part, self.base)):
            raise PhicapError(f"{self.kind}={name} is no subclass of phicap.{self.base.__name__}.")
        if inspect.isabstract(part):
            missing = ", ".join(sorted(vars(part)["__abstractmethods__"]))
            raise PhicapError(f"{self.kind}={name} lacks these methods: {missing}.")
        return cast(type[T], part)


def is_plugin(part: type) -> bool:
    return not part.__module__.startswith("phicap.")


def code_digest(part: type) -> list[str]:
    """Returns a digest of a plug-in's code, so that an edit renews what the plug-in has cached."""
    if not is_plugin(part):
        return []
    if file := getattr(sys.modules.get(part.__module__), "__file__", None):
        # The class may leave its work to any module of its package.
        package = getattr(sys.modules.get(part.__module__.partition(".")[0]), "__path__", ())
        files = sorted(x for folder in package for x in Path(folder).rglob("*.py")) or [Path(file)]
        return [cache_key(*(each.read_bytes().hex() for each in files))]
    # A class in a notebook has no file.
    codes = [x.__code__ for _, x in inspect.getmembers_static(part, inspect.isfunction)]
    constants = [[repr(x) for x in code.co_consts if not inspect.iscode(x)] for code in codes]
    return [cache_key(constants, [(code.co_code.hex(), code.co_names) for code in codes])]
