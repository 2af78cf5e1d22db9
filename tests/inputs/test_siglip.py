"""phicap's own towers against transformers', on the real weights."""

import torch

from phicap.inputs.encoders.base import default_encoder
from phicap.inputs.encoders.siglip_base import WEIGHTS
from phicap.inputs.weights import built_from, read_weights
from tests.helpers import ROOT

CPU, COFFEE = torch.device("cpu"), ROOT / "docs/figures/coffee.jpg"


@torch.no_grad()
def test_the_towers_are_transformers():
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
