"""The systems of Tables 2 to 4, with the paper's figures for them."""

from typing import NamedTuple

COUNTS = (10, 20, 30)
ORDERS = {
    "random": "Rand",
    "salient_first": "SF",
    "adjacent_first": "AF",
    "inverse_salient_first": "Inv SF",
    "inverse_adjacent_first": "Inv AF",
}


class Model(NamedTuple):
    """Each field is a key under `model`."""

    summarizer: str = "bilstm"
    order: str = "salient_first"
    k: int = 30
    arrangement: str = "transformation_first"

    @property
    def overrides(self) -> list[str]:
        return [f"model.{key}={value}" for key, value in self._asdict().items()]


class System(NamedTuple):
    model: Model
    # The paper gives no beam for Tables 3 and 4. Their best cell lies between Table 2's greedy
    # rows and its beam rows, as a greedy one would.
    beam: int = 1


def ordered(order: str, k: int) -> System:
    return System(Model(order=order, k=k))


def summary_first(k: int) -> System:
    return System(Model(k=k, arrangement="summary_first"))


MEAN, CONV = System(Model("mean")), System(Model("conv"))
LSTM = System(Model("lstm", "random"))
LSTM_BS2, PROPOSED, GREEDY = LSTM._replace(beam=2), System(Model(), 2), System(Model())
TABLE_2_FIGURES = ("cider", "bleu_3", "bleu_4", "meteor", "rouge_l")
TABLE_2 = {
    MEAN: ("Mean", (87.8, 37.5, 26.6, 23.8, 51.2)),
    CONV: ("Conv", (89.9, 38.4, 27.5, 24.1, 51.9)),
    LSTM: ("LSTM", (92.2, 38.2, 27.3, 24.2, 51.6)),
    GREEDY: ("Swell-shrink", ()),
    LSTM_BS2: ("LSTM, beam 2", (95.2, 40.4, 30.8, 24.7, 52.5)),
    PROPOSED: ("Swell-shrink, beam 2", (98.2, 41.8, 31.6, 25.1, 53.2)),
}
# By figure, then by count of regions: each order, then summary-first.
TABLES_3_AND_4 = {
    "cider": (
        (88.3, 89.0, 87.9, 88.9, 89.5, 67.6),
        (89.8, 92.2, 90.5, 92.1, 91.3, 69.6),
        (91.2, 94.0, 90.9, 91.8, 92.5, 71.0),
    ),
    "bleu_4": (
        (26.7, 27.1, 27.1, 27.1, 27.5, 21.2),
        (27.1, 27.6, 27.4, 27.7, 27.6, 22.7),
        (26.9, 28.0, 27.6, 27.2, 27.8, 22.7),
    ),
}


def _published() -> dict[System, dict[str, float]]:
    paper = {x: dict(zip(TABLE_2_FIGURES, row, strict=False)) for x, (_, row) in TABLE_2.items()}
    for figure, lines in TABLES_3_AND_4.items():
        for k, line in zip(COUNTS, lines, strict=True):
            systems = [*(ordered(order, k) for order in ORDERS), summary_first(k)]
            for system, value in zip(systems, line, strict=True):
                paper.setdefault(system, {})[figure] = value
    return paper


PAPER = _published()
"""Every system that is run. The paper's figures are of COCO's test split."""
OTHER_ORDERS = tuple(ordered(order, 30) for order in ORDERS if order != "salient_first")
CLAIMS = {
    "The hierarchical LSTM beats Mean": (GREEDY, (MEAN,)),
    "It beats Conv": (GREEDY, (CONV,)),
    "It beats a one-way LSTM over a random order": (PROPOSED, (LSTM_BS2,)),
    "A beam of 2 beats greedy search": (LSTM_BS2, (LSTM,)),
    "30 regions beat 10": (GREEDY, (ordered("salient_first", 10),)),
    "Salient first is the best order": (GREEDY, OTHER_ORDERS),
    "Transformation first beats summary first": (GREEDY, (summary_first(30),)),
}
"""A system, and the rivals of which it should beat the best."""
_CLAIMED = [x for system, rivals in CLAIMS.values() for x in (system, *rivals)]
PARTS: dict[str | None, list[System]] = {
    None: list(PAPER),
    "--table-2": list(TABLE_2),
    "--claims": list(dict.fromkeys([*TABLE_2, *_CLAIMED, ordered("salient_first", 20)])),
}
"""The systems that each of the script's flags runs."""
