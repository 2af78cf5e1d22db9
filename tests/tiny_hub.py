"""Tiny seeded models, saved as the hub has them."""

import string

import torch

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 2}


def save_clip(folder):
    import transformers as hf

    letters = [x + end for x in string.ascii_lowercase for end in ("", "</w>")]
    words = {x: at for at, x in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = hf.CLIPTokenizer(words, [])
    text = SIZES | {"vocab_size": len(words), "bos_token_id": 52, "eos_token_id": 53}
    vision = SIZES | {"image_size": 16, "patch_size": 8}
    torch.manual_seed(0)
    model = hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=vision, projection_dim=4))
    processor = hf.CLIPProcessor(hf.CLIPImageProcessor(size=16, crop_size=16), tokenizer)
    for part in (model.eval(), processor):
        part.save_pretrained(folder)
    return model, processor
