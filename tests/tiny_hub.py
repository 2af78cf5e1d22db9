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


def _tokenizer(*special):
    """It has a token for each byte, so it can write anything."""
    import tokenizers
    import transformers as hf

    level = tokenizers.pre_tokenizers.ByteLevel
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=["<pad>", "<end>", *special],
        initial_alphabet=level.alphabet(),
        show_progress=False,
    )
    words = "a red blue green yellow circle square triangle small large left right of and above"
    tokenizer.train_from_iterator([f"A {words} below to the {words}."], trainer)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", pad_token="<pad>"
    )


def _saved(folder, model, *others):
    """With weights large enough to have opinions."""
    torch.manual_seed(0)
    for weights in model.parameters():
        if weights.ndim > 1:
            torch.nn.init.normal_(weights, std=0.3)
    for part in (model.eval(), *others):
        part.save_pretrained(folder)
    return model, *others


def save_lm(folder, kind="gpt2"):
    import transformers as hf

    tokenizer = _tokenizer()
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 1}
    config = hf.AutoConfig.for_model(kind, **SIZES, **ids)
    return _saved(folder, hf.AutoModelForCausalLM.from_config(config), tokenizer)


def save_chat_captioner(folder):
    import transformers as hf

    tokenizer = _tokenizer("<image>")
    text = hf.LlamaConfig(**SIZES, vocab_size=len(tokenizer), pad_token_id=0, eos_token_id=1)
    vision = hf.CLIPVisionConfig(**SIZES, image_size=16, patch_size=8)
    config = hf.LlavaConfig(
        vision_config=vision, text_config=text, image_token_index=2, vision_feature_layer=-1
    )
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessor(size=16, crop_size=16),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template="<image>{{ messages[0].content[1].text }}:",
    )
    return _saved(folder, hf.LlavaForConditionalGeneration(config), processor)


def save_encoder_decoder(folder):
    import transformers as hf

    tokenizer = _tokenizer()
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 1}
    config = hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        hf.ViTConfig(**SIZES, image_size=16, patch_size=8), hf.GPT2Config(**SIZES, **ids)
    )
    config.decoder_start_token_id, config.pad_token_id = 1, 0
    images = hf.ViTImageProcessor(size={"height": 16, "width": 16})
    return _saved(folder, hf.VisionEncoderDecoderModel(config), images, tokenizer)


def save_blip(folder):
    import transformers as hf

    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *"a red dog on the grass photo of".split(),
    ]
    tokenizer = hf.BertTokenizer({word: at for at, word in enumerate(words)})
    ids = {"vocab_size": len(words), "bos_token_id": 2, "sep_token_id": 3}
    config = hf.BlipConfig(
        text_config=SIZES | ids | {"encoder_hidden_size": 16},
        vision_config=SIZES | {"image_size": 16, "patch_size": 8},
    )
    images = hf.BlipImageProcessor(size={"height": 16, "width": 16})
    return _saved(
        folder, hf.BlipForConditionalGeneration(config), hf.BlipProcessor(images, tokenizer)
    )


def save_vit(folder):
    import transformers as hf

    config = hf.ViTConfig(**SIZES | {"num_hidden_layers": 2}, image_size=32, patch_size=8)
    images = hf.ViTImageProcessor(size={"height": 32, "width": 32})
    return _saved(folder, hf.ViTModel(config), images)[0]
