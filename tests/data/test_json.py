"""A JSON object may repeat a key only if no value is lost."""

import math
from pathlib import Path

import pytest

from phicap.errors import PhicapError
from phicap.utils.files import parse_json


@pytest.mark.parametrize("repeated", ['"b": 1, "b": 1', '"b": 1, "a": NaN'])
def test_nan_is_not_taken_for_a_lost_value(repeated):
    content = parse_json(f'{{"a": NaN, {repeated}}}', Path("c.json"))
    assert math.isnan(content["a"]) and content["b"] == 1


def test_the_key_that_loses_a_value_is_named():
    with pytest.raises(PhicapError, match="'b' comes twice"):
        parse_json('{"a": NaN, "b": 1, "b": 2}', Path("c.json"))
