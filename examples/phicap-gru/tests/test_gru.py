import pytest

import phicap.testing


@pytest.mark.parametrize("check", phicap.testing.MODEL_CHECKS)
def test_the_model_keeps_the_contract(check):
    check({"model": "gru", "model.width": 8})
