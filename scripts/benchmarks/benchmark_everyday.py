"""Processor seconds a photo, once loaded: the default model against SmolVLM-256M.

    python scripts/benchmarks/benchmark_everyday.py PHOTO...

Each is given one photo at a time, on one thread. SmolVLM does not split the photo into tiles.
"""

import sys
import time
from collections.abc import Callable, Sequence

import torch
from PIL import Image

from phicap import Captioner

SMOLVLM, PROMPT = "HuggingFaceTB/SmolVLM-256M-Instruct", "Write a short caption for this image."


def smolvlm() -> Callable[[str], str]:
    """It is stopped at the end of its first sentence."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(SMOLVLM).float()
    asked = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}]
    prompt = processor.apply_chat_template(asked, add_generation_prompt=True)
    ends = [*processor.tokenizer.convert_tokens_to_ids([".", "<end_of_utterance>"])]

    def caption(path: str) -> str:
        photo = Image.open(path).convert("RGB")
        inputs = processor(text=prompt, images=[photo], return_tensors="pt")
        (ids,) = model.generate(**inputs, max_new_tokens=60, eos_token_id=ends)
        return str(processor.decode(ids[inputs["input_ids"].shape[1] :]))

    return caption


def seconds_each(caption: Callable[[str], str], paths: Sequence[str]) -> float:
    print(caption(paths[0]))  # Untimed, since the first call loads the rest.
    started = time.process_time()
    for path in paths:
        caption(path)
    return (time.process_time() - started) / len(paths)


if __name__ == "__main__":
    if not sys.argv[1:] or {"-h", "--help"} & set(sys.argv):
        sys.exit(__doc__)
    torch.set_num_threads(1)
    captioner = Captioner.load(overrides={"device": "cpu"})
    everyday = seconds_each(lambda path: captioner.caption(path)[0].text, sys.argv[1:])
    baseline = seconds_each(smolvlm(), sys.argv[1:])
    print(f"everyday {everyday:.2f} s, SmolVLM {baseline:.2f} s, ratio {everyday / baseline:.3f}")
