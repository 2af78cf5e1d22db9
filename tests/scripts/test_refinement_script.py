import measure_refinement

from phicap.inference.trained import TrainedRun


def test_every_reading_keeps_the_words_and_pooled_phrases_keep_the_most(tiny_run, monkeypatch):
    monkeypatch.setattr(measure_refinement, "PAPERS_BEAM", 2)
    pairs, refined = measure_refinement.readings(TrainedRun.load(tiny_run, {}))
    for after in refined.values():
        assert [pair.tokens for pair in after] == [pair.tokens for pair in pairs]
    own, wide, pooled = (sum(len(pair.phrases) for pair in x) for x in refined.values())
    assert own <= pooled and own < wide <= sum(len(pair.phrases) for pair in pairs)
