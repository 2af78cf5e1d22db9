"""A decoder that never says certain words."""

from collections.abc import Sequence

from torch import Tensor

from phicap.decoding.beam import IMPOSSIBLE
from phicap.decoding.word_search import PrimedDecoder, Searchable
from phicap.nn.step_decoder import DecoderState


class _Excluding:
    def __init__(self, decoder: Searchable, ids: Tensor) -> None:
        self.decoder, self.embeddings, self.ids = decoder, decoder.embeddings, ids

    def advance(
        self, state: DecoderState, rows: Tensor, table: Tensor, ids: Tensor
    ) -> DecoderState:
        return self.decoder.advance(state, rows, table, ids)

    def log2_probs(self, hidden_NK: Tensor, prior_weight: float = 0) -> Tensor:
        return self.decoder.log2_probs(hidden_NK, prior_weight).index_fill_(1, self.ids, IMPOSSIBLE)


def excluding(primed: PrimedDecoder, ids: Sequence[int]) -> PrimedDecoder:
    if not ids:
        return primed
    return primed._replace(decoder=_Excluding(primed.decoder, primed.start.images.new_tensor(ids)))
