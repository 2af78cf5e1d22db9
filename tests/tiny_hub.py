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


def save_t5(folder, is_flan=True):
    """As in the real T5, "a" is two tokens, and characters such as "ñ" and "{" are unknown."""
    import transformers as hf

    words = "A red blue green yellow circle square triangle small large left right of and above"
    pieces = [f"▁{word}" for word in f"{words} Describe photo".split()]
    pieces += ["▁", *string.ascii_letters, *".,;:!-'</>"]
    vocabulary = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *((x, -1.0) for x in pieces)]
    tokenizer = hf.T5Tokenizer(vocab=vocabulary, extra_ids=2)
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 2, "num_heads": 2}
    flan = {"tie_word_embeddings": False, "feed_forward_proj": "gated-gelu"} if is_flan else {}
    config = hf.T5Config(**sizes, **flan, vocab_size=len(tokenizer) + 3, decoder_start_token_id=0)
    return _saved(folder, hf.T5ForConditionalGeneration(config), tokenizer)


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


WORDS = "a red dog on the grass photo of caption en short image what does describe . : ?".split()
VISION = SIZES | {"image_size": 16, "patch_size": 8}
SQUARE = {"height": 16, "width": 16}


def _bert_tokenizer():
    import transformers as hf

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    return hf.BertTokenizer({word: at for at, word in enumerate(words)})


def _with_image_token():
    tokenizer = _tokenizer("<image>")
    tokenizer.add_special_tokens({"bos_token": "<end>"})
    return type(tokenizer)(
        tokenizer_object=tokenizer.backend_tokenizer,
        **tokenizer.special_tokens_map,
        extra_special_tokens={"image_token": "<image>"},
    )


def _llama(tokenizer):
    import transformers as hf

    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    return hf.LlamaConfig(**SIZES, vocab_size=len(tokenizer), **ids)


def save_git(folder):
    import transformers as hf

    tokenizer = _bert_tokenizer()
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 2, "eos_token_id": 3}
    config = hf.GitConfig(vision_config=VISION, **SIZES, **ids)
    processor = hf.GitProcessor(hf.CLIPImageProcessor(size=16, crop_size=16), tokenizer)
    model = hf.GitForCausalLM(config)
    model.generation_config.suppress_tokens = [0, 1, 2, 3, 4]
    return _saved(folder, model, processor)


def save_florence(folder):
    import transformers as hf

    tokenizer = _with_image_token()
    text = {"model_type": "bart", "vocab_size": len(tokenizer), "d_model": 16}
    text |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1, "decoder_start_token_id": 1}
    for part in ("encoder", "decoder"):
        text |= {f"{part}_layers": 1, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 16}
    vision = {"depths": [1], "patch_size": [7], "patch_stride": [4], "patch_padding": [3]}
    vision |= {"patch_prenorm": [False], "embed_dim": [16], "num_heads": [2], "num_groups": [2]}
    vision |= {"window_size": 4, "projection_dim": 16}
    config = hf.Florence2Config(text_config=text, vision_config=vision, image_token_id=2)
    images = hf.CLIPImageProcessor(size=SQUARE, do_center_crop=False, image_seq_length=17)
    processor = hf.Florence2Processor(images, tokenizer)
    return _saved(folder, hf.Florence2ForConditionalGeneration(config), processor)


def save_paligemma(folder):
    import transformers as hf

    images = hf.SiglipImageProcessor(size=SQUARE, image_seq_length=4)
    processor = hf.PaliGemmaProcessor(images, _with_image_token())
    text = SIZES | {"model_type": "gemma", "num_key_value_heads": 2, "head_dim": 8}
    text |= {"vocab_size": len(processor.tokenizer), "eos_token_id": 1, "bos_token_id": 1}
    config = hf.PaliGemmaConfig(
        vision_config=VISION, text_config=text, image_token_index=2, projection_dim=16
    )
    return _saved(folder, hf.PaliGemmaForConditionalGeneration(config), processor)


def save_instructblip(folder):
    import transformers as hf

    tokenizer, questions = _tokenizer("<image>"), _bert_tokenizer()
    config = hf.InstructBlipConfig(
        vision_config=VISION,
        qformer_config=SIZES | {"vocab_size": len(questions), "encoder_hidden_size": 16},
        text_config=_llama(tokenizer).to_dict(),
        num_query_tokens=2,
        image_token_index=2,
    )
    images = hf.BlipImageProcessor(size=SQUARE)
    processor = hf.InstructBlipProcessor(images, tokenizer, questions, num_query_tokens=2)
    return _saved(folder, hf.InstructBlipForConditionalGeneration(config), processor)


def save_blip_2(folder):
    import transformers as hf

    tokenizer = _tokenizer("<image>")
    config = hf.Blip2Config(
        vision_config=VISION,
        qformer_config=SIZES | {"encoder_hidden_size": 16},
        text_config=_llama(tokenizer).to_dict(),
        num_query_tokens=2,
        image_token_index=2,
    )
    processor = hf.Blip2Processor(hf.BlipImageProcessor(size=SQUARE), tokenizer, 2)
    return _saved(folder, hf.Blip2ForConditionalGeneration(config), processor)


def save_llava_next(folder):
    """It cuts a photo into up to four tiles."""
    import transformers as hf

    tokenizer, tilings = _tokenizer("<image>"), [[16, 32], [32, 16], [32, 32]]
    config = hf.LlavaNextConfig(
        vision_config=hf.CLIPVisionConfig(**VISION),
        text_config=_llama(tokenizer),
        image_token_index=2,
        vision_feature_layer=-1,
        image_grid_pinpoints=tilings,
    )
    processor = hf.LlavaNextProcessor(
        hf.LlavaNextImageProcessor(size=16, crop_size=16, image_grid_pinpoints=tilings),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template="<image>{{ messages[0].content[1].text }}:",
    )
    return _saved(folder, hf.LlavaNextForConditionalGeneration(config), processor)
