"""Asks a vision-language model from the hub whether a sentence is true of a photo."""

from typing import Any

import torch
from PIL import Image

from phicap.errors import PhicapError
from phicap.inference.hub import LoadedHub
from phicap.inputs.hub_files import HubModel
from phicap.inputs.weights import quietly
from phicap.runs.finding import find_model

QUESTION = 'Is this caption true of the image? "{}" Answer yes or no.'
WEIGHT = 0.5
"""Each of a sentence's claims gains this share of the model's log odds of "yes"."""
MOST_LOGIT = 6.0


class HubJudge:
    def __init__(self, name: str, device: object) -> None:
        files = find_model(name)
        if not isinstance(files, HubModel):
            raise PhicapError(f"--model takes hf:NAME, a vision-language model, and not {name}.")
        self.checksum = files.checksum
        hub = LoadedHub.load(files, {"device": device, "search.split_images": False})
        self._max_pixels = hub.search.max_pixels
        with quietly():
            self._network, self._inputs = hub.model.loaded(hub.search)
        if not getattr(self._inputs.processor, "chat_template", None):
            raise PhicapError(
                f"--model needs a model that answers questions, and {name} has no chat."
            )
        self._yes = _first_tokens(self._inputs.tokenizer, "yes")
        self._no = _first_tokens(self._inputs.tokenizer, "no")

    @torch.no_grad()
    def opinion(self, photo: Image.Image, sentence: str) -> float:
        """Returns the log odds that the model's answer adds to each claim of the sentence."""
        # Without its brackets, a caption that says "<image>" stays text for the model.
        question = QUESTION.format(sentence.translate(dict.fromkeys(map(ord, "<>[]"), " ")))
        inputs = self._inputs([photo], question, self._max_pixels)
        output = self._network.generate(
            **inputs.to(self._network.device, self._network.dtype),
            do_sample=False,
            max_new_tokens=1,
            return_dict_in_generate=True,
            output_logits=True,
        )
        logits_V = output.logits[0][0].float()
        log_odds = logits_V[self._yes].logsumexp(0) - logits_V[self._no].logsumexp(0)
        return WEIGHT * float(log_odds.clamp(-MOST_LOGIT, MOST_LOGIT))


def _first_tokens(tokenizer: Any, word: str) -> list[int]:
    """Returns the tokens with which an answer of `word` may start."""
    spellings = [space + form for space in ("", " ") for form in (word, word.title())]
    encoded = (tokenizer.encode(spelling, add_special_tokens=False) for spelling in spellings)
    return sorted({next(x for x in ids if tokenizer.decode([x]).strip()) for ids in encoded})
