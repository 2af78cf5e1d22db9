"""Finding the copies of a photo, by the identities of `identity.py`.

Perceptual hashes propose pairs, and each pair's shades and colours must then agree too. Where
both files are at hand, `close_up.py` has the last word.
`scripts/experiments/measure_identity.py` measures the limits below.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phicap.data.close_up import originals
from phicap.data.identity import STEPS_PER_SHADE, Identities, Kind, files_of, identify

Places = NDArray[np.intp]
Pairs = NDArray[np.intp]
"""The places of pairs of photos, as two rows."""
MOST_BITS = 32
"""How many of a hash's 256 bits may differ between two copies."""
# The gaps allowed between copies, in levels of 255. Drawings get less room, because a shape that
# moves by a pixel changes little.
MOST_SHADE_GAP = {Kind.PLAIN: 4, Kind.DETAILED: 10}
MOST_COLOUR_GAP = {Kind.PLAIN: 8, Kind.DETAILED: 12}
MOST_CLOSE_UP_GAP = {Kind.PLAIN: 24, Kind.DETAILED: 96}
BANDS = 16


def found_among(
    photos: Identities, known: Identities, at_hand: Sequence[Path] = ()
) -> NDArray[np.bool_]:
    """Says of each of `photos` whether it is a copy of one of `known`, as a run stores them.

    Where a known photo's file is among `at_hand`, a match is confirmed from the files. Otherwise
    the identities decide, since a copy that is missed would lift a score unnoticed.
    """
    found = _found(photos, known, _alike_pairs)
    if not (at_hand and found.any()):
        return found
    digests = set(map(bytes, identify(at_hand)["digest"]))
    has_file = np.array([bytes(digest) in digests for digest in known["digest"]])
    confirmed = _found(photos, known[has_file], _pairs_by_files)
    return confirmed | _found(photos, known[~has_file], _alike_pairs)


def _found(
    photos: Identities, known: Identities, pairs_in: Callable[[Identities], Pairs]
) -> NDArray[np.bool_]:
    groups = _groups(np.concatenate([photos, known]), pairs_in)
    return np.isin(groups[: len(photos)], groups[len(photos) :])


def copy_groups(photos: Identities) -> Places:
    """Gives each photo a number that only its copies share. `photos` come from `identify`."""
    return _groups(photos, _pairs_by_files)


def _groups(photos: Identities, pairs_in: Callable[[Identities], Pairs]) -> Places:
    """Gives one number to the photos that have the same bytes, or that `pairs_in` links."""
    present = np.flatnonzero(photos["kind"] != Kind.ABSENT)
    digests = np.ascontiguousarray(photos["digest"][present]).view(np.uint64).ravel()
    _, firsts, which = np.unique(digests, return_index=True, return_inverse=True)
    groups = np.arange(len(photos))
    groups[present] = present[firsts][which]

    # Of the files that have the same bytes, only the first is compared with the others.
    distinct = present[firsts]
    pictures = distinct[photos["kind"][distinct] >= Kind.PLAIN]
    return _components(pictures[pairs_in(photos[pictures])], len(photos))[groups]


def _components(pairs: Pairs, size: int) -> Places:
    """Gives each of `size` places a number that it shares with all that `pairs` link it to."""
    if not pairs.size:
        return np.arange(size)
    from scipy.sparse import coo_array, csgraph  # Slow to import, and most sets have no copies.

    links = coo_array((np.ones(pairs.shape[1]), (pairs[0], pairs[1])), (size, size))
    components: Places = csgraph.connected_components(links, directed=False)[1]
    return components


def _pairs_by_files(pictures: Identities) -> Pairs:
    """Returns pairs that link all copies. Their identities are alike, and their files agree."""
    pairs = _alike_pairs(pictures)
    components = _components(pairs, len(pictures))
    lookalikes = defaultdict(list)
    for at in np.unique(pairs):
        lookalikes[components[at]].append(at)
    links = [np.zeros((2, 0), np.intp)]
    for places in map(np.array, lookalikes.values()):
        most_gap = MOST_CLOSE_UP_GAP[Kind(pictures["kind"][places].min())]
        found = originals(files_of(pictures[places]), most_gap)
        links.append(np.stack([places, places[found]]))
    return np.concatenate(links, axis=1)


def are_alike(first: Identities, second: Identities) -> NDArray[np.bool_]:
    """Says, row by row, whether two identities describe the same picture."""
    is_plain = np.minimum(first["kind"], second["kind"]) == Kind.PLAIN
    bits = np.bitwise_count(first["hash"] ^ second["hash"]).sum(axis=1)
    wrapped = (first["shades"] - second["shades"]).view(np.int8)
    shade_gap = abs(wrapped.astype(np.int16)).max(axis=1) / STEPS_PER_SHADE
    colour_gap = abs(first["colours"].astype(np.int16) - second["colours"]).max(axis=1)

    def limit(by_kind: dict[Kind, int]) -> Places:
        return np.where(is_plain, by_kind[Kind.PLAIN], by_kind[Kind.DETAILED])

    agree = (shade_gap <= limit(MOST_SHADE_GAP)) & (colour_gap <= limit(MOST_COLOUR_GAP))
    return np.asarray((bits <= MOST_BITS) & agree)


def _alike_pairs(pictures: Identities) -> Pairs:
    """Returns the pairs that are alike."""
    hashes = np.ascontiguousarray(pictures["hash"]).view(np.uint64)
    pairs = [np.zeros((2, 0), np.intp)]
    for band in _bands(pictures):
        for left, right in _equal_pairs(band):
            is_near = np.bitwise_count(hashes[left] ^ hashes[right]).sum(axis=1) <= MOST_BITS
            near = np.stack([left[is_near], right[is_near]])
            pairs.append(near[:, are_alike(pictures[near[0]], pictures[near[1]])])
    return np.concatenate(pairs, axis=1)


def _bands(pictures: Identities) -> Iterator[NDArray[np.uint16]]:
    """Cuts the hashes into parts. Copies differ in few bits, so they have some part in common.

    Each part is a diagonal of the hash's square, and so mixes coarse and fine frequencies.
    """
    bits = np.unpackbits(pictures["hash"], axis=1).reshape(-1, BANDS, BANDS)
    rows = np.arange(BANDS)
    for shift in range(BANDS):
        diagonal = np.packbits(bits[:, rows, (rows + shift) % BANDS], axis=1)
        yield np.ascontiguousarray(diagonal).view(np.uint16).ravel()


def _equal_pairs(values: NDArray[np.uint16]) -> Iterator[tuple[Places, Places]]:
    """Yields every pair of places with equal values, in batches no longer than `values`."""
    order = np.argsort(values, kind="stable")
    in_order = values[order]
    starts = np.arange(len(values))
    for distance in count(1):
        starts = starts[starts + distance < len(values)]
        starts = starts[in_order[starts] == in_order[starts + distance]]
        if not len(starts):
            return
        yield order[starts], order[starts + distance]
