"""Finds and stores the house style of the captions that a run is fine-tuned on."""

import logging
from collections.abc import Sequence

from phicap.data.captions import CaptionSet
from phicap.inputs.batch import ImageTable
from phicap.inputs.split import Split
from phicap.pipelines.config import Config
from phicap.pipelines.fine_tuning import outlived_parent
from phicap.rerankers.styled import Styled, write_style
from phicap.runs.folder import STYLE, RunFolder
from phicap.text.house_style import WORD, HouseStyle
from phicap.text.style_finding import find_style
from phicap.text.vocabulary import Vocabulary
from phicap.utils import ranks
from phicap.utils.views import Mapped, evenly, sample_of

CAPTIONS_LOOKED_AT = 2000

log = logging.getLogger(__name__)


def house_style(
    config: Config, captions: CaptionSet, parent: RunFolder | None, vocabulary: Vocabulary
) -> HouseStyle | None:
    """Returns the style of a fine-tuned run's captions, if they have one, and shows it."""
    if begun := outlived_parent(config):
        return Styled(begun).style if (begun.path / STYLE).exists() else None
    if not (parent and config.text.house_style):
        return None
    # A slot that varies is filled from the features, which a trained encoder would change.
    may_vary = "features" in config.model.needs and not config.encoder.train
    known = {word.lower() for word in parent.vocabulary().words}
    style = find_style(sample_of(captions.captions("train"), CAPTIONS_LOOKED_AT), known, may_vary)
    if not style:
        return None
    example = style.written("a caption", [slot[0] for slot in style.slots])
    log.info("The captions have a house style, which the run will keep: %r", example)
    # A name that is too rare for the vocabulary must not leave with an export.
    words = set(WORD.findall(" ".join(vocabulary.words).lower()))
    spellings = {word: spelling for word, spelling in style.spellings.items() if word in words}
    return style.model_copy(update={"spellings": spellings})


def bodies(captions: Sequence[str], style: HouseStyle | None) -> Sequence[str]:
    """Returns the captions without their frame, as the model learns them."""
    return Mapped(style.body, captions) if style and style.slots else captions


def keep_style(folder: RunFolder, style: HouseStyle, captions: CaptionSet, train: Split) -> None:
    texts = captions.captions("train")
    places = evenly(len(texts), CAPTIONS_LOOKED_AT)
    features_MD = ImageTable(train.images.features)[train.owners[places].tolist()].features
    chosen = [texts[place] for place in places]
    ranks.on_first(lambda: write_style(folder.path / STYLE, style, chosen, features_MD))
