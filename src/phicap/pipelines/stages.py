"""The stages that train a captioning model, once its inputs are ready."""

import logging
from collections.abc import Sequence
from typing import Any

from phicap import ranks
from phicap.data.captions import CaptionedImage
from phicap.metrics.scores import Scorer
from phicap.models.base import CaptionModel
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import caption_all
from phicap.pipelines.preprocess import Chunked, refinement_stage
from phicap.runs.folder import RunFolder
from phicap.training.loop import Figures, fit
from phicap.training.stage import Stage

SAMPLES = 4

log = logging.getLogger(__name__)


def fit_stages(
    model: CaptionModel[Any],
    train: Chunked,
    val: Chunked,
    val_images: Sequence[CaptionedImage],
    scorer: Scorer,
    config: Config,
    folder: RunFolder,
) -> dict[str, Any]:
    """Returns what the run's record keeps of them."""
    summary: dict[str, Any] = {}
    if refiner := model.refiner():
        train, val, summary["refinement"] = refinement_stage(
            model, refiner, train, val, config, Stage(folder, "refinement")
        )
    stage = Stage(folder, "model")
    shown = range(0, len(val_images), max(1, len(val_images) // SAMPLES))[:SAMPLES]

    def val_cider() -> float:
        texts = caption_all(model, config.search, val.features)
        return ranks.on_first(lambda: scorer.cider(texts))

    def on_epoch(figures: Figures) -> None:
        captions = zip(shown, model.caption(val.features[shown], config.search), strict=True)
        samples = {val_images[at].name: caption.text for at, caption in captions}
        stage.curves.log_epoch({**figures, "samples": samples})

    examples = train.examples(model), val.examples(model)
    best = fit(model, *examples, val_cider, config.train, on_epoch, stage)
    log.info("Kept the weights of epoch %d.", best["epoch"])
    return summary | {"best": best}
