"""From what the caption files say, and the photos that are there, to a caption set."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from phicap.data.captions import BY_FILE, BY_NAME, CaptionedImage, CaptionSet, listed_twice, problem
from phicap.data.copies import copy_groups
from phicap.data.discovery import split_of
from phicap.data.identity import identify
from phicap.data.listing import Listed, Listing
from phicap.data.photos import Photos, same_file
from phicap.data.settings import DataSettings
from phicap.data.shards.paths import shard_of
from phicap.data.split_lists import FLICKR8K_LISTS, apply_lists, find_lists
from phicap.data.splits import first_names, split_by_name, split_of_folder
from phicap.errors import PhicapError

BY_FLICKR8K = "Flickr8k's lists"
BY_FOLDER = "the photos' folders"
PAIRS_SHOWN = 3


def assemble(
    listings: Sequence[Listing],
    root: Path,
    photos: Photos,
    settings: DataSettings,
    open_photos: bool,
) -> CaptionSet:
    """Returns the caption set of `listings`, with each image's photo found and its split settled.

    With `open_photos`, splits that phicap makes keep all copies of a photo together.
    """
    source = listings[0].source if len(listings) == 1 else root
    split_by = _given_splits(listings, root, photos, settings)
    images = [image for listing in listings for image in listing.images]
    files = photos.locate(images, listings[0].source)
    taken = set(files)
    spare = [file for file in photos.files if file not in taken]
    if settings.is_custom:
        split_by = split_by or _by_folders(images, files, spare)
        if split_by and not any(image.split == "test" for image in images):
            unlisted = [file for file in spare if split_of_folder(file) == "test"]
            spare = [file for file in spare if split_of_folder(file) != "test"]
            for photo in unlisted:
                folder, _, name = photo.rpartition("/")
                images.append(Listed(name, [], "test", folder))
            files += unlisted
    paths = [
        photos.folder / (file or image.file) for file, image in zip(files, images, strict=True)
    ]
    split_by = _by_names(images, paths if open_photos else None, split_by, settings)

    splits = defaultdict(list)
    unsplit = []
    missing = []
    captioned_images = _captioned_images(images, paths)
    for image, file, captioned in zip(images, files, captioned_images, strict=True):
        if image.split is None:
            unsplit.append(image.name)
        elif file is None and settings.skip_missing:
            missing.append(image.name)
        else:
            splits[image.split].append(captioned)
    _refuse_copies(images, captioned_images, source)
    problems = [
        *(line for listing in listings for line in listing.notes),
        *problem("Images in no split, which are left out", unsplit),
        *problem("Images whose file is missing, which are left out", missing),
        *problem("Photos that no caption names, which are left out", spare),
    ]
    comparable = settings.is_custom or split_by in (BY_FILE, BY_FLICKR8K)
    checked = CaptionSet.checked(source, splits, problems)
    pairs = ((image.path, text) for image in captioned_images for text in image.captions)
    return replace(
        checked,
        split_by=split_by,
        comparable=comparable,
        files=tuple(listing.described for listing in listings),
        first_pairs=tuple(islice(pairs, PAIRS_SHOWN)),
        damaged=tuple(shard for listing in listings for shard in listing.structure.damaged),
        elsewhere=_elsewhere(images, files, paths, photos),
    )


def _elsewhere(
    images: list[Listed], files: list[str | None], paths: list[Path], photos: Photos
) -> list[str]:
    """Returns the photos, or their shards, that are neither `photos` nor inside a caption file."""
    walked = set(photos.files)
    others = (
        path
        for image, file, path in zip(images, files, paths, strict=True)
        if file not in walked and not image.path
    )
    return list(dict.fromkeys(shard_of(path) or str(path) for path in others))


def _given_splits(
    listings: Sequence[Listing], root: Path, photos: Photos, settings: DataSettings
) -> str | None:
    """Sets the images' splits and folders as the files give them.

    Returns what gave the splits, in words for the user, or None if nothing did.
    """
    split_by = None
    for listing in listings:
        split = _split_of_listing(listing, root)
        _set_folder(listing, photos, split)
        # A user's only file is the whole set, even if it is called train.csv.
        is_part = len(listings) > 1 or split == "test" or not settings.is_custom
        if any(image.split for image in listing.images):
            split_by = BY_FILE
            continue
        lists = find_lists(listing, settings.encoding) if len(listings) == 1 else {}
        if lists:
            apply_lists(listing, lists, settings.encoding)
            is_flickr8k = any(file.name in FLICKR8K_LISTS.values() for file in lists.values())
            split_by = BY_FLICKR8K if is_flickr8k else "lists of names"
        elif split and is_part:
            split_by = "the caption files' names"
            for image in listing.images:
                image.split = split
    return split_by


def photo_files(listing: Listing, root: Path, photos: Photos) -> list[str | None]:
    """Returns each image's file as `assemble` would find it, or None where it is missing."""
    _set_folder(listing, photos, _split_of_listing(listing, root))
    return photos.locate(listing.images, listing.source)


def _split_of_listing(listing: Listing, root: Path) -> str | None:
    """Returns the split that a caption file's folders or name give, or None."""
    path = listing.source
    if path.is_dir():
        return None
    below = Path(os.path.relpath(path, root))
    return split_of(path.name if ".." in below.parts else below.as_posix())


def _set_folder(listing: Listing, photos: Photos, split: str | None) -> None:
    """Gives the caption file's folder to the images whose names do not say where they lie."""
    folder = "" if listing.source.is_dir() else photos.folder_of(listing, split)
    if not folder:
        return
    for image in listing.images:
        if not image.name.startswith((f"{folder}/", "/")) and ":/" not in image.name:
            image.folder = image.folder or folder


def _by_folders(images: list[Listed], files: list[str | None], spare: list[str]) -> str | None:
    """Sets the splits from folders such as `train` and `test`, and returns `BY_FOLDER`.

    Returns None, and sets nothing, if the photos are not in such folders. `spare` are the photos
    that no caption names.
    """
    splits = [
        None if image.path else split_of_folder(file or image.file)  # A shard is no folder.
        for image, file in zip(images, files, strict=True)
    ]
    # A folder `train` alone may hold locomotives.
    has_held_out = "val" in splits or "test" in splits or "test" in map(split_of_folder, spare)
    if "train" not in splits or not has_held_out:
        return None
    for image, file, split in zip(images, files, splits, strict=True):
        # An image without a file needs a split, so that it is reported as missing.
        image.split = split if file else (split or "train")
    return BY_FOLDER


def _by_names(
    images: list[Listed], paths: list[Path] | None, split_by: str | None, settings: DataSettings
) -> str:
    """Makes all splits if none is given, or takes a user's validation images from training's.

    The photos at `paths` are opened, so that all copies of one get the same split. Returns what
    gave the splits, in words for the user.
    """
    given = {image.split for image in images if image.captions}
    if split_by and ("val" in given or "train" not in given or not settings.is_custom):
        return split_by
    test_share = 0 if split_by else settings.test_share
    if settings.val_share + test_share >= 1:
        raise PhicapError("data.val_share and data.test_share leave nothing to train on.")
    split_to_divide = "train" if split_by else None
    unsplit = [at for at, image in enumerate(images) if image.split == split_to_divide]
    names = [images[at].name for at in unsplit]
    if settings.version > 1:
        copies = copy_groups(identify([paths[at] for at in unsplit])) if paths else unsplit
        names = first_names(names, copies, [images[at].first_view for at in unsplit])
    for at, name in zip(unsplit, names, strict=True):
        # An image without captions must be reported, and never taken for an unscored test split.
        share = test_share if any(images[at].captions) else 0
        images[at].split = split_by_name(name, settings.val_share, share)
    return f"{split_by} and, for val, {BY_NAME}" if split_by else BY_NAME


def _captioned_images(images: list[Listed], paths: list[Path]) -> list[CaptionedImage]:
    """Returns the images in their final form, with names and ids that tell them apart.

    Each split's folder may number its photos from the start, so a repeated name gets its folder.
    Each split's file may do so with its ids, and then only the test split keeps them.
    """
    names = Counter(image.name for image in images)
    ids = Counter(image.coco_id for image in images)
    ids_repeat = any(count > 1 for key, count in ids.items() if key is not None)
    return [
        CaptionedImage(
            image.name if names[image.name] == 1 else image.file,
            path,
            tuple(image.captions),
            None if ids_repeat and image.split != "test" else image.coco_id,
            image.imgid,
            image.listed_id,
        )
        for image, path in zip(images, paths, strict=True)
    ]


def _refuse_copies(images: list[Listed], captioned: list[CaptionedImage], source: Path) -> None:
    """Raises if a photo lies, under one name, in the folders of two splits."""
    first: dict[str, int] = {}
    copies = []
    for at, image in enumerate(images):
        other = first.setdefault(image.name.rpartition("/")[2], at)
        is_other_split = images[other].split != image.split
        if is_other_split and same_file(captioned[other].path, captioned[at].path):
            copies.append(image.name)
    if copies:
        raise listed_twice(source, copies)
