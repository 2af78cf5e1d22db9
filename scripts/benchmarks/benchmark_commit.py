"""Times a training epoch and a search of this checkout against those of another commit.

    python scripts/benchmarks/benchmark_commit.py COMMIT data=flickr8k data.root=FOLDER model=flat

Both sides are `phicap train` for one epoch with these overrides, and they take turns. The search is
that of the validation split, with the weights of COMMIT's run. Run nothing else meanwhile.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Runs a command, and prints the seconds of its last search.
TIMED = """
import sys, time
from phicap.pipelines import evaluate
search, seconds = evaluate.shared_batches, [0]
def timed(*arguments):
    started = time.perf_counter()
    captions = search(*arguments)
    seconds[0] = time.perf_counter() - started
    return captions
evaluate.shared_batches = timed
from phicap.cli.main import main
status = main(sys.argv[1:])
print(seconds[0])
sys.exit(status)
"""


def installed(tree: Path, folder: Path) -> Path:
    shutil.copytree(tree / "src/phicap", folder / "phicap")
    shutil.copytree(tree / "configs", folder / "phicap/configs")
    return folder


def phicap(side: Path, *arguments: str) -> float:
    variables = {**os.environ, "PYTHONPATH": str(side), "PATH": ""}  # Without Java, so no METEOR.
    command = [sys.executable, "-c", TIMED, *arguments]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return float(done.stdout.split()[-1])


def measure(sides: list[Path], overrides: list[str], rounds: int) -> None:
    epochs, searches = ({side: list[float]() for side in sides} for _ in range(2))
    shared, captions = sides[0] / "run-0", []
    for turn in range(rounds):
        for side in sides[:: -1 if turn % 2 else 1]:
            run = side / f"run-{turn}"
            phicap(
                side, "train", *overrides, "train.epochs=1", "train.monitor=loss", f"run_dir={run}"
            )
            history = map(json.loads, (run / "history.jsonl").read_text().splitlines())
            epochs[side].append(sum(epoch["seconds"] for epoch in history))
            searches[side].append(phicap(side, "eval", str(shared), "--split=val"))
            captions.append(json.loads((shared / "captions-val.json").read_text()))
    for job, times in {"An epoch": epochs, "The search": searches}.items():
        before, now = (statistics.median(times[side]) for side in sides)
        print(f"{job}: {before:.2f} s then, {now:.2f} s now, a ratio of {now / before:.2f}")
    same = sum(x == y for x, y in zip(captions[0], captions[1], strict=True))
    print(f"{same} of {len(captions[0])} captions are the same.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, archive = Path(name), Path(name, "commit.zip")
        git = ["git", "-C", str(ROOT), "archive", f"--output={archive}", options.commit]
        subprocess.run(git, check=True)
        shutil.unpack_archive(archive, scratch / "commit")
        sides = [installed(scratch / "commit", scratch / "then"), installed(ROOT, scratch / "now")]
        measure(sides, options.overrides, options.rounds)


if __name__ == "__main__":
    main()
