import shutil

import benchmark_models
import pytest

import phicap
from phicap.data.sources import load_captions
from phicap.inference.trained import TrainedRun
from tests.helpers import FEW_SCENES, few_scenes
from tests.tiny_hub import save_chat_captioner


def test_a_row_has_evals_scores_and_the_weights_of_model_and_encoder(run, capsys, no_java):
    data = ["data=scenes", *FEW_SCENES]
    benchmark_models.main([*data, "--photos", "1", "--row", "Greedy", str(run), "search.bs=1"])
    name, bleu, _, cider, chair, *_ = capsys.readouterr().out.splitlines()[-1][2:].split(" | ")
    scores = phicap.evaluate(run, "val", {"search.bs": 1})
    assert (name, chair) == ("Greedy", "n/a")
    assert (bleu, cider) == (f"{scores['bleu_4']:.1f}", f"{scores['cider']:.1f}")

    loaded = TrainedRun.load(run, {})
    photos = [load_captions(loaded.data).require("val")[0].path]
    parts = [*loaded.model.parameters(), *loaded.encoder().network.parameters()]
    assert benchmark_models.cost(str(run), {}, photos)[0] == sum(x.numel() for x in parts)


def test_a_row_of_several_runs_has_their_mean(run, attention_run, capsys, no_java, monkeypatch):
    monkeypatch.setattr(benchmark_models, "cost", lambda *_: (1, 1))
    runs = [run, shutil.copytree(attention_run, "other")]
    benchmark_models.main(["data=scenes", *FEW_SCENES, "--row", "Both", ",".join(map(str, runs))])
    first, second = (phicap.evaluate(each, "val")["cider"] for each in runs)
    assert first != second
    assert capsys.readouterr().out.splitlines()[-1].split(" | ")[3] == f"{(first + second) / 2:.1f}"


def test_a_hub_model_is_run_even_on_a_photo_whose_caption_is_cached(tmp_path):
    network = save_chat_captioner(tmp_path / "chat")[0]
    run, photo = str(tmp_path / "chat"), few_scenes().splits["val"][0].path
    phicap.Captioner.load(run, {"device": "cpu"}).caption(photo)
    assert benchmark_models.cost(run, {}, [photo])[0] == network.num_parameters()


def test_a_row_without_its_run_is_refused(capsys):
    with pytest.raises(SystemExit):
        benchmark_models.main(["data=scenes", "--row", "Flat"])
    assert "needs a name and a run" in capsys.readouterr().err
