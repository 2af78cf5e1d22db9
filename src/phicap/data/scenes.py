"""Generated scenes: groups of coloured shapes, with five captions each."""

import random
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from PIL import Image, ImageDraw
from pydantic import PositiveInt

from phicap.utils.files import cache_key, write_once, writing
from phicap.utils.progress import in_batches
from phicap.utils.settings import Settings

SIDE = 96
CELL = SIDE // 3
OVERSAMPLING = 3  # Pillow draws without antialiasing.
BACKGROUND = (245, 245, 245)
COLOURS = {
    "red": (220, 40, 40),
    "green": (40, 160, 60),
    "blue": (40, 80, 220),
    "yellow": (240, 210, 30),
    "purple": (150, 60, 190),
    "black": (25, 25, 25),
}
RADII = {"small": 8, "large": 14}
SHAPES = ("circle", "square", "triangle")
SIZE_WORDS = {"small": ("small", "small", "little"), "large": ("large", "large", "big")}
COUNT_WORDS = {1: "a", 2: "two", 3: "three"}
# Each relation of the first group to the second, and its converse.
RELATIONS = {"above": "below", "to the left of": "to the right of"}
PAIR_TEMPLATES = (
    "{first} {relation} {second}",
    "{first} {be} {relation} {second}",
    "there {be} {first} {relation} {second}",
    "{first} and {second}",
    "{first} {relation} {second} on a white background",
    "an image with {first} {relation} {second}",
)
SINGLE_TEMPLATES = (
    "{first}",
    "{first} on a white background",
    "there {be} {first} on a white background",
    "{first} {be} in the middle",
    "a picture with {first}",
    "an image with {first}",
)


class SceneSettings(Settings):
    train: PositiveInt
    val: PositiveInt
    test: PositiveInt
    seed: int


@dataclass(frozen=True)
class Group:
    """Shapes of one kind, colour and size, in one row or column."""

    shape: str
    colour: str
    size: str
    centres: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Scene:
    groups: tuple[Group, ...]
    relation: str | None

    @property
    def shapes(self) -> frozenset[object]:
        """Returns all that is drawn. Two scenes with the same shapes are the same picture."""
        return frozenset(
            (group.shape, group.colour, group.size, centre)
            for group in self.groups
            for centre in group.centres
        )


def draw_scenes(settings: SceneSettings, root: Path, version: int) -> Path:
    """Draws the images once, and returns the Karpathy split file that lies beside them.

    `version` is `data.version`. Raise that when drawing or wording changes.
    """
    folder = root / f"scenes-{cache_key(version, settings.model_dump())[:8]}"
    index = folder / "dataset_scenes.json"
    folder.mkdir(parents=True, exist_ok=True)
    write_once(index, lambda: {"images": _draw_all(settings, folder, version)})
    return index


def _draw_all(settings: SceneSettings, folder: Path, version: int) -> list[dict[str, object]]:
    records: list[dict[str, object]] = []
    for split, names in _scene_names(settings, version).items():
        for batch in in_batches(names, 100, f"drawing {split}", "scenes"):
            for name in batch:
                rng = scene_random(settings.seed, name)
                scene = sample_scene(rng)
                with writing(folder / name):
                    render(scene).save(folder / name)
                sentences = [{"raw": caption} for caption in describe(scene, rng)]
                records.append({"filename": name, "split": split, "sentences": sentences})
    return records


def _scene_names(settings: SceneSettings, version: int) -> dict[str, list[str]]:
    """Returns each split's file names.

    A name decides its scene. A name whose picture is in an earlier split is passed over.
    """

    def shapes(name: str) -> frozenset[object]:
        return sample_scene(scene_random(settings.seed, name)).shapes

    sizes = {"train": settings.train, "val": settings.val, "test": settings.test}
    names: dict[str, list[str]] = {}
    taken: set[frozenset[object]] = set()
    for split, size in sizes.items():
        numbered = (f"{split}-{number:05d}.png" for number in count())
        unused = (name for name in numbered if shapes(name) not in taken)
        names[split] = list(islice(unused, size))
        if version > 1:
            taken.update(map(shapes, names[split]))
    return names


def scene_random(seed: int, name: str) -> random.Random:
    return random.Random(f"{seed} {name}")


def sample_scene(rng: random.Random) -> Scene:
    """Returns a scene with one group in the middle of a 3×3 grid, or two on opposite sides."""
    relation = rng.choice(list(RELATIONS))
    lanes = (1,) if rng.random() < 0.2 else (0, 2)
    groups = []
    # The shapes differ, because phi-LSTM's sentence picks a phrase by its last word alone.
    shapes = rng.sample(SHAPES, len(lanes))
    colours = rng.sample(list(COLOURS), len(lanes))
    for lane, shape, colour in zip(lanes, shapes, colours, strict=True):
        places = rng.choice([(1,), (1,), (0, 2), (0, 1, 2)])
        cells = [(place, lane) if relation == "above" else (lane, place) for place in places]
        centres = tuple((_centre(column, rng), _centre(row, rng)) for column, row in cells)
        groups.append(Group(shape, colour, rng.choice(list(RADII)), centres))
    return Scene(tuple(groups), relation if len(groups) == 2 else None)


def _centre(cell: int, rng: random.Random) -> int:
    return cell * CELL + CELL // 2 + rng.randint(-1, 1)


def render(scene: Scene) -> Image.Image:
    image = Image.new("RGB", (SIDE * OVERSAMPLING,) * 2, BACKGROUND)
    draw = ImageDraw.Draw(image)
    for group in scene.groups:
        radius = RADII[group.size] * OVERSAMPLING
        fill = COLOURS[group.colour]
        for centre in group.centres:
            x, y = (value * OVERSAMPLING for value in centre)
            left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
            if group.shape == "circle":
                draw.ellipse((left, top, right, bottom), fill)
            elif group.shape == "square":
                draw.rectangle((left, top, right, bottom), fill)
            else:
                draw.polygon([(x, top), (right, bottom), (left, bottom)], fill)
    return image.reduce(OVERSAMPLING)


def describe(scene: Scene, rng: random.Random) -> list[str]:
    """Returns five true captions that differ in wording, detail and point of view."""
    captions = []
    for template in rng.sample(PAIR_TEMPLATES if scene.relation else SINGLE_TEMPLATES, 5):
        groups = scene.groups
        relation = scene.relation
        if relation and rng.random() < 0.25:
            groups = groups[::-1]
            relation = RELATIONS[relation]
        text = template.format(
            first=_noun_phrase(groups[0], rng),
            second=_noun_phrase(groups[-1], rng),
            be="is" if len(groups[0].centres) == 1 else "are",
            relation=relation,
        )
        captions.append(f"{text.capitalize()}.")
    return captions


def _noun_phrase(group: Group, rng: random.Random) -> str:
    number = len(group.centres)
    size = [rng.choice(SIZE_WORDS[group.size])] if rng.random() < 0.8 else []
    noun = group.shape + ("s" if number > 1 else "")
    return " ".join([COUNT_WORDS[number], *size, group.colour, noun])
