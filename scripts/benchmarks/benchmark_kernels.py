"""Times each kernel of `nn/fast_cpu.py`, and a whole training step, against stock torch.

    python scripts/benchmarks/benchmark_kernels.py [--precision bfloat16]

The sizes are those of a default batch on Flickr8k. Run nothing else meanwhile.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor

import phicap
from phicap.cli.job import set_up_process
from phicap.models.registry import build_model, parse_model
from phicap.nn.lstm_decoder import unroll
from phicap.utils.devices import limit_threads

CAPTIONS, WORDS, FEATURES, REPEATS = 300, 2538, 768, 15


def jobs() -> dict[str, Callable[[], Tensor]]:
    torch.manual_seed(0)
    settings, _ = parse_model(phicap.show_config({"data": "flickr8k", "model": "flat"}))
    vocabulary = phicap.Vocabulary(list(map(str, range(WORDS))))
    model = build_model(settings, vocabulary, phicap.InputShape(FEATURES))
    assert isinstance(model, phicap.WordModel)
    lengths = torch.randint(5, 18, [CAPTIONS]).tolist()
    captions = [torch.randint(2, WORDS, [length]).tolist() for length in lengths]
    images = phicap.ImageBatch(torch.arange(CAPTIONS), torch.randn(CAPTIONS, FEATURES))
    decoder, steps = model.decoder, [length + 1 for length in lengths]
    lstm, inputs = decoder.get_submodule("lstm"), torch.randn(sum(steps), 256, requires_grad=True)
    assert isinstance(lstm, torch.nn.LSTM)
    return {
        "The packed LSTM": lambda: unroll(lstm, inputs, steps).sum(),
        "Dropout": lambda: decoder.dropout.train()(inputs).sum(),
        "The flat model's whole loss": lambda: model.train()(images, captions).mean,
    }


def seconds(job: Callable[[], Tensor], switch: str, lowered: bool) -> float:
    os.environ["PHICAP_FAST_CPU"] = switch
    started = time.perf_counter()
    with torch.autocast("cpu", torch.bfloat16, lowered):
        loss = job()
    loss.backward()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    lowered = parser.parse_args().precision == "bfloat16"
    set_up_process()
    limit_threads()
    print("| Forwards and backwards | Stock torch | phicap | Times as fast |\n|---|---|---|---|")
    for name, job in jobs().items():
        # In turn, so that a change in the machine's speed meets both alike.
        pairs = [[seconds(job, switch, lowered) for switch in "01"] for _ in range(REPEATS)]
        stock, fast = (1000 * statistics.median(each) for each in zip(*pairs, strict=True))
        print(f"| {name} | {stock:.0f} ms | {fast:.0f} ms | {stock / fast:.2f} |")


if __name__ == "__main__":
    main()
