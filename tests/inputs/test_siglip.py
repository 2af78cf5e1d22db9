"""phicap's own towers against transformers', on the real weights."""

import pytest
import torch
from torch.nn import functional

from phicap import PhicapError
from phicap.inputs.cache import encoder_key
from phicap.inputs.encoders.base import default_encoder
from phicap.inputs.encoders.siglip_base import WEIGHTS
from phicap.inputs.weights import built_from, read_weights
from tests.helpers import ROOT

CPU, COFFEE = torch.device("cpu"), ROOT / "docs/figures/coffee.jpg"


@torch.no_grad()
def test_the_towers_are_transformers_and_int8_is_near():
    import transformers as hf

    ours, text = default_encoder("siglip_base", CPU), "a cup of coffee"
    features, maps = ours.encode([pixels := ours.preprocess(COFFEE)])
    theirs = built_from(hf.SiglipModel, hf.SiglipConfig(), read_weights(WEIGHTS.fetch())).eval()
    found = theirs(torch.tensor([ours.text_tower[1].encode(text).ids]), pixels[None])
    assert torch.allclose(features, found.vision_model_output.pooler_output, atol=1e-4)
    assert torch.allclose(
        maps.flatten(2).mT, found.vision_model_output.last_hidden_state, atol=1e-3
    )
    assert torch.allclose(ours.embed_texts([text]), found.text_embeds, atol=1e-5)

    int8 = default_encoder("siglip_base", CPU, precision="int8")
    rough = int8.encode([pixels, -pixels])[0][:1]
    assert 0.98 < functional.cosine_similarity(rough, features) < 0.9999
    assert torch.equal(rough, int8.encode([pixels])[0]) and encoder_key(int8) != encoder_key(ours)


def test_int8_is_refused_for_other_encoders():
    with pytest.raises(PhicapError, match="siglip_base"):
        default_encoder("pixels", CPU, precision="int8")
