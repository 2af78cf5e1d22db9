"""The stages that train a captioning model, once its inputs are ready."""

import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from phicap.data.captions import CaptionSet
from phicap.inputs.encoders.base import Encoder
from phicap.metrics.scores import Scorer
from phicap.models.base import CaptionGenerator, CaptionModel
from phicap.models.end_to_end import EndToEnd, photo_table
from phicap.models.self_critical import SelfCritical
from phicap.nn.trainable import Trainable
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import caption_all
from phicap.pipelines.setup import training_setup
from phicap.runs.folder import SELF_CRITICAL, RunFolder
from phicap.training.examples import Examples, Split, Splits
from phicap.training.loop import Figures, fit
from phicap.training.settings import TrainSettings
from phicap.training.stage import Stage
from phicap.utils import ranks

SAMPLES = 4

log = logging.getLogger(__name__)


def fit_stages(
    model: CaptionModel[Any],
    encoder: Encoder | None,
    wrap: Callable[[CaptionGenerator], CaptionGenerator],
    splits: Splits,
    captions: CaptionSet,
    scorer: Scorer,
    config: Config,
    folder: RunFolder,
) -> tuple[dict[str, Any], list[str]]:
    """Returns what the run's record keeps of them, and the validation split's captions.

    `encoder` is given if it is to be trained too.
    """
    generator = wrap(model)
    splits, summary = model.pretrain(splits, training_setup(config), folder)
    val_images = captions.require("val")
    shown = range(0, len(val_images), max(1, len(val_images) // SAMPLES))[:SAMPLES]

    def val_cider() -> float:
        texts = caption_all(generator, config.search, splits.val.images)
        return ranks.on_first(lambda: scorer.cider(texts))

    def fit_stage(
        name: str, part: Trainable[Any], on: Examples, held: Examples | None, how: TrainSettings
    ) -> Figures:
        def on_epoch(figures: Figures) -> None:
            found = generator.caption(splits.val.images[shown], config.search)
            samples = {val_images[at].name: x.text for at, x in zip(shown, found, strict=True)}
            stage.curves.log_epoch({**figures, "samples": samples})

        stage = Stage(folder, name)
        best = fit(part, on, held, val_cider, how, on_epoch, stage)
        log.info("Kept the weights of epoch %d.", best["epoch"])
        return best

    if config.has_text_stage:
        log.info("The text stage: the photos' captions, and those of data.text.")
        fit_stage("text", model, *model.examples(splits), config.text_stage.for_loop(config.train))
        log.info("The main stage: the photos' captions alone.")
        splits = splits._replace(train=splits.train.first(len(captions.require("train"))))
    trained: Trainable[Any] = model
    if encoder:
        splits, trained = _of_photos(splits, captions, encoder), (both := EndToEnd(model, encoder))
        generator = wrap(both)
    best = fit_stage("model", trained, *model.examples(splits), config.train)
    if (settings := config.self_critical).epochs:
        before, weights = best.get("val_cider") or val_cider(), copy.deepcopy(model.state_dict())
        log.info("Self-critical training, from CIDEr-D %.1f. Its loss is minus the reward.", before)
        references = [image.captions for image in captions.require("train")]
        critic = SelfCritical(model, references, config.search, settings.captions, scorer.tokenizer)
        images = Examples.one_an_image(range(len(references)), splits.train.images)
        after = fit_stage(SELF_CRITICAL, critic, images, None, settings.for_loop(config.train))
        summary[SELF_CRITICAL] = {"from_cider": before, "kept": after["val_cider"] >= before}
        if summary[SELF_CRITICAL]["kept"]:
            best = after
        else:
            log.warning("Self-critical training did worse, so the weights from before it are kept.")
            model.load_state_dict(weights)
    return summary | {"best": best}, caption_all(generator, config.search, splits.val.images)


def _of_photos(splits: Splits, captions: CaptionSet, encoder: Encoder) -> Splits:
    def streamed(split: Split, name: str) -> Split:
        table = photo_table(encoder, [x.path for x in captions.require(name)], name == "train")
        return split._replace(images=replace(table, detections=split.images.detections))

    return Splits(streamed(splits.train, "train"), streamed(splits.val, "val"))
