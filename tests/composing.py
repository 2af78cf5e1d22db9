"""Hydra takes a quarter of a second for a config, and the tests ask for the same ones often."""

from functools import cache

from phicap.launch import overrides
from phicap.utils.registry import plugins

compose = overrides._compose
remembered = cache(compose)


def compose_once(arguments):
    # Tests that use Hydra's own state, or plug-ins, get the real thing.
    is_plain = not (plugins() or overrides.GlobalHydra.instance().is_initialized())
    return remembered(tuple(arguments)) if is_plain else compose(arguments)


overrides._compose = compose_once
