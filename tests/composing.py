"""Hydra takes a quarter of a second for a config, and the tests ask for the same ones often."""

from functools import cache

from phicap.launch import overrides
from phicap.utils.registry import plugins

compose = overrides._compose
remembered = cache(compose)


def compose_once(arguments):
    # Tests that use Hydra's own state, plug-ins or files of their own get the real thing.
    is_plain = not (plugins() or overrides.GlobalHydra.instance().is_initialized())
    has_own_files = any(text.startswith(overrides.SEARCH_PATH) for text in arguments)
    return remembered(tuple(arguments)) if is_plain and not has_own_files else compose(arguments)


overrides._compose = compose_once
