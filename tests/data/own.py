"""Writing small data sets as users have them."""

import json
import os
from pathlib import Path

from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.launch.overrides import compose_config

CUSTOM = compose_config(["data=custom", "data.root=own"])["data"]


def write(files, folder="own"):
    """A value is bytes, text, JSON, or None for a photo, whose content is then its own path."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = str(path) if content is None else content
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        path.write_bytes(content)


def read(**settings):
    return load_captions(DataSettings.model_validate(CUSTOM | settings))


def texts(captions):
    return {image.name: list(image.captions) for image in captions.images}


def places(captions):
    """Each split's photos, below `own`."""
    return {
        split: [os.path.relpath(image.path, "own") for image in images]
        for split, images in captions.splits.items()
    }


def coco(*names, first_id=1, captioned=True):
    images = [{"id": id_, "file_name": name} for id_, name in enumerate(names, first_id)]
    annotations = [{"image_id": image["id"], "caption": "A dog."} for image in images]
    return {"images": images} | ({"annotations": annotations} if captioned else {})


def table(*names):
    return "image,caption\n" + "".join(f"{name},A dog\n" for name in names)
