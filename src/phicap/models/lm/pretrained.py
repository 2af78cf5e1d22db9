"""This base class loads and tunes a pretrained language model, be it causal or not."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Self

from torch import Tensor, nn

from phicap.chunking.pair import Pair
from phicap.decoding.subwords import Subwords, Tokens
from phicap.errors import PhicapError, some
from phicap.models.base import CaptionModel, InputShape
from phicap.models.lm.settings import PretrainedSettings
from phicap.nn.factored_softmax import FactoredSoftmax
from phicap.nn.frozen import store_only_trained, trained_weights
from phicap.nn.step_decoder import BITS_PER_NAT
from phicap.nn.trainable import Example
from phicap.text.vocabulary import Vocabulary

MOST_UNWRITABLE = 0.1  # The tokenizer may lack this share of the training captions' characters.


class PretrainedModel(CaptionModel[Example]):
    """A subclass says what the language model reads before it writes.

    It needs settings with `max_length`, which counts a caption's subwords.
    """

    has_own_tokenizer = True

    def __init__(
        self, settings: PretrainedSettings, vocabulary: Vocabulary, shape: InputShape, kind: Any
    ) -> None:
        """`kind` is the class of transformers that loads it, such as `AutoModelForCausalLM`."""
        from transformers import AutoTokenizer

        super().__init__(settings, vocabulary, shape)
        files = settings.files()
        tokenizer = files.load(AutoTokenizer)
        self.lm = files.load_model(kind)
        files.require_words(tokenizer)
        if tokenizer.eos_token_id is None:
            raise PhicapError(f"model.lm={settings.lm} has no end token, so it cannot write text.")
        self.subwords = Subwords(tokenizer)
        self.softmax = FactoredSoftmax(settings.whole_softmax)
        self._caption_targets: frozenset[int] = frozenset()
        _fuse_gelu(self.lm)
        self.lm.requires_grad_(settings.tuning == "whole")
        if settings.tuning == "lora":
            _add_adapters(self.lm, settings.lora_rank)
        store_only_trained(self.lm)

    def train(self, mode: bool = True) -> Self:
        """The language model has dropout only while its own weights are trained."""
        super().train(mode)
        self.lm.train(mode and self.settings.tuning == "whole")
        return self

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        weights = trained_weights(self)
        if self.settings.tuning != "whole":
            return [{"params": list(weights.values()), "lr": learning_rate}]
        added = [weight for name, weight in weights.items() if not name.startswith("lm.")]
        pretrained = [weight for name, weight in weights.items() if name.startswith("lm.")]
        return [
            {"params": added, "lr": learning_rate},
            {"params": pretrained, "lr": self.settings.lm_learning_rate},
        ]

    def caption_tokens(self, pair: Pair) -> Tokens:
        """Returns the tokens of a training caption, with its own case and punctuation."""
        text = pair.text or " ".join(pair.tokens)
        tokens = self.subwords.tokenize(" ".join(text.split()))
        return tokens[: self.settings.max_length]

    def require_writable(self, captions: Sequence[str]) -> None:
        """Refuses captions in a script that the tokenizer lacks, as T5's lacks all but Latin."""
        counts = Counter(chain.from_iterable("".join(text.split()) for text in captions))
        lost = [
            character for character, _ in counts.most_common() if self.subwords.loses(character)
        ]
        lost_count = sum(counts[character] for character in lost)
        if lost_count > MOST_UNWRITABLE * counts.total():
            raise PhicapError(
                f"model.lm={self.settings.lm} cannot write {lost_count / counts.total():.0%} of "
                f"the captions' characters, such as {some(lost)}. Choose a language model that "
                "knows their language."
            )

    def prepare_softmax(self, captions: Iterable[Tokens]) -> None:
        """Tells the factored softmax the tokens of all the training captions."""
        self._caption_targets = frozenset([self.subwords.end_token]).union(
            chain.from_iterable(captions)
        )
        self.softmax.prepare(self._caption_targets)

    def allow_targets(self, captions: Iterable[Tokens]) -> None:
        """Lets the next loss ask for these tokens too, which no training caption need have."""
        self.softmax.prepare(self._caption_targets.union(*captions))

    def log2_loss(self, hidden_SE: Tensor, targets_S: Tensor, smoothing: float = 0) -> Tensor:
        """Returns -Σ log₂ p of the target tokens (S), given the last states (S, E) before them.

        Only training smooths the labels.
        """
        output = self.lm.get_output_embeddings()
        nats: Tensor = self.softmax(output, hidden_SE, targets_S)
        if smoothing and self.training:
            nats = nats + smoothing * _lead_over_mean_logit(output, hidden_SE, targets_S)
        return nats * BITS_PER_NAT


def _lead_over_mean_logit(output: nn.Linear, hidden_SE: Tensor, targets_S: Tensor) -> Tensor:
    """Returns the sum of the targets' logits less the mean logit, without computing every logit.

    Label smoothing adds just that, times its share, to the cross-entropy.
    """
    lead = (hidden_SE * (output.weight[targets_S] - output.weight.mean(0))).sum()
    if output.bias is None:
        return lead
    return lead + (output.bias[targets_S] - output.bias.mean()).sum()


def _add_adapters(lm: nn.Module, rank: int) -> None:
    """Adds trainable low-rank adapters (LoRA) to every linear layer except the output."""
    from peft import LoraConfig, inject_adapter_in_model

    adapters = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    # peft would warn that GPT-2's layers are transposed, which it handles itself.
    with warnings.catch_warnings(action="ignore"):
        inject_adapter_in_model(adapters, lm)


def _fuse_gelu(lm: nn.Module) -> None:
    """Swaps in torch's GELU for GPT-2's own, which takes a quarter of a CPU's training step."""
    from transformers.activations import NewGELUActivation

    for name, module in list(lm.named_modules()):
        if isinstance(module, NewGELUActivation):
            lm.set_submodule(name, nn.GELU(approximate="tanh"))
