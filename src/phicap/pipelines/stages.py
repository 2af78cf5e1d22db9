"""The stages that train a captioning model, once its inputs are ready."""

import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from phicap.data.shards.paths import allow_any_order
from phicap.inputs.split import Split, Splits
from phicap.models.base import CaptionGenerator, FirstStage
from phicap.models.end_to_end import EndToEnd, photo_table
from phicap.nn.trainable import Trainable
from phicap.pipelines.evaluate import caption_all
from phicap.pipelines.house_style import bodies
from phicap.pipelines.preparation import Job
from phicap.pipelines.text_only import with_text_only
from phicap.runs.folder import SELF_CRITICAL, RunFolder
from phicap.runs.trained_source import TrainedSource
from phicap.training.examples import Examples
from phicap.training.loop import Figures, fit
from phicap.training.self_critical import SelfCritical
from phicap.training.settings import TrainSettings
from phicap.training.stage import Stage
from phicap.utils import ranks
from phicap.utils.views import Mapped

SAMPLES = 4  # So many validation captions are logged after each epoch.

log = logging.getLogger(__name__)


class Stages:
    def __init__(
        self,
        job: Job,
        folder: RunFolder,
        splits: Splits,
        reranked: Callable[[CaptionGenerator], CaptionGenerator],
    ) -> None:
        """`reranked` joins a model with the run's rerankers."""
        self.job = job
        self.config = job.config
        self.model = job.model.to(job.device)
        self.folder = folder
        self.splits = splits
        self.reranked = reranked
        self.generator = reranked(self.model)
        self.summary: dict[str, Any] = {}

    def run(self) -> tuple[dict[str, Any], list[str]]:
        """Returns what the run should record of its stages, and the validation captions."""
        torch.manual_seed(self.config.seed)
        if first := self.model.first_stage():
            self._first_stage(first)
        if self.config.has_text_stage:
            self._text_stage()
        self._main_stage()
        if self.config.self_critical.epochs:
            self._self_critical_stage()
        return self.summary, self._val_captions()

    def _first_stage(self, part: FirstStage[Any]) -> None:
        log.info("The %s stage trains a part of the model alone.", part.name)
        settings = self.config.train.model_copy(update={"epochs": part.epochs})
        stage = Stage(self.folder, part.name)
        fit(part, *self._examples(self.splits), None, settings, stage.curves.log_epoch, stage)
        self.splits, self.summary[part.name] = part.rewrite(self.splits, self.config.search)

    def _text_stage(self) -> None:
        log.info("The text stage: the photos' captions, and those of data.text.")
        job = self.job
        assert isinstance(job.source, TrainedSource)
        photos = job.captions.require("train")
        of_texts = job.source.regions_of_texts(job.text_only, photos, self.config.chunker)
        both = with_text_only(self.splits.train, of_texts, job.pairs.text_only)
        settings = self.config.text_stage.for_loop(self.config.train)
        self._fit("text", self.model, *self._examples(self.splits._replace(train=both)), settings)
        log.info("The main stage: the photos' captions alone.")

    def _main_stage(self) -> None:
        trained: Trainable[Any] = self.model
        if self.config.encoder.train:
            self.splits = Splits(self._of_photos("train"), self._of_photos("val"))
            with_encoder = EndToEnd(self.model, self.job.setup.encoder())
            trained = with_encoder
            self.generator = self.reranked(with_encoder)
        examples = self._examples(self.splits)
        self.summary["best"] = self._fit("model", trained, *examples, self.config.train)

    def _self_critical_stage(self) -> None:
        config = self.config
        before = self.summary["best"].get("val_cider") or self._val_cider()
        weights = copy.deepcopy(self.model.state_dict())
        log.info("Self-critical training, from CIDEr-D %.1f. Its loss is minus the reward.", before)
        framed = self.job.captions.require("train").references
        references = Mapped(partial(bodies, style=self.job.style), framed)
        count = config.self_critical.captions
        critic = SelfCritical(
            self.model, references, config.search, count, self.job.scorer.tokenizer
        )
        images = Examples.one_an_image(range(len(references)), self.splits.train.images)
        settings = config.self_critical.for_loop(config.train)
        after = self._fit(SELF_CRITICAL, critic, images, None, settings)
        is_kept = after["val_cider"] >= before
        self.summary[SELF_CRITICAL] = {"from_cider": before, "kept": is_kept}
        if is_kept:
            self.summary["best"] = after
        else:
            log.warning("Self-critical training did worse, so the weights from before it are kept.")
            self.model.load_state_dict(weights)

    def _fit(
        self,
        name: str,
        part: Trainable[Any],
        train: Examples,
        val: Examples | None,
        settings: TrainSettings,
    ) -> Figures:
        """Trains a stage in which the model can caption, and returns its best epoch's figures."""
        stage = Stage(self.folder, name)

        def on_epoch(figures: Figures) -> None:
            stage.curves.log_epoch({**figures, "samples": self._samples()})

        best = fit(part, train, val, self._val_cider, settings, on_epoch, stage)
        log.info("Kept the weights of epoch %d.", best["epoch"])
        return best

    def _examples(self, splits: Splits) -> tuple[Examples, Examples]:
        return Examples.of(self.model, splits.train), Examples.of(self.model, splits.val)

    def _of_photos(self, name: str) -> Split:
        """Returns a split with its photos in place of their cached features."""
        split: Split = getattr(self.splits, name)
        paths = self.job.captions.require(name).paths
        allow_any_order(paths)
        table = photo_table(self.job.setup.encoder(), paths, name == "train")
        return split._replace(images=replace(table, detections=split.images.detections))

    def _val_captions(self) -> list[str]:
        return caption_all(self.generator, self.config.search, self.splits.val.images)

    def _val_cider(self) -> float:
        texts = self._val_captions()
        return ranks.on_first(lambda: self.job.scorer.cider(texts))

    def _samples(self) -> dict[str, str]:
        images = self.job.captions.require("val")
        rows = range(0, len(images), max(1, len(images) // SAMPLES))[:SAMPLES]
        captions = self.generator.caption(self.splits.val.images[rows], self.config.search)
        return {images[row].name: caption.text for row, caption in zip(rows, captions, strict=True)}
