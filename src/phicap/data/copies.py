"""Finding the copies of a photo, by the identities of `identity.py`.

Perceptual hashes propose pairs, and each pair's shades and colours must then agree too.
`scripts/experiments/measure_identity.py` measures the limits below.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from phicap.data.identity import STEPS_PER_SHADE, Identities, Kind

Places = NDArray[np.intp]
MOST_BITS = 32
"""How many of a hash's 256 bits may differ between two copies."""
# The gaps allowed between copies, in levels of 255. Drawings get less room, because a shape that
# moves by a pixel changes little.
MOST_SHADE_GAP = {Kind.PLAIN: 4, Kind.DETAILED: 10}
MOST_COLOUR_GAP = {Kind.PLAIN: 8, Kind.DETAILED: 12}
BANDS = 16


def found_among(photos: Identities, known: Identities) -> NDArray[np.bool_]:
    """Says of each of `photos` whether it is a copy of one of `known`."""
    groups = copy_groups(np.concatenate([photos, known]))
    return np.isin(groups[: len(photos)], groups[len(photos) :])


def copy_groups(photos: Identities) -> Places:
    """Gives each photo a number that only its copies share."""
    present = np.flatnonzero(photos["kind"] != Kind.ABSENT)
    digests = np.ascontiguousarray(photos["digest"][present]).view(np.uint64).ravel()
    _, firsts, which = np.unique(digests, return_index=True, return_inverse=True)
    groups = np.arange(len(photos))
    groups[present] = present[firsts][which]

    # Of the files that have the same bytes, only the first is compared with the others.
    distinct = present[firsts]
    pictures = distinct[photos["kind"][distinct] >= Kind.PLAIN]
    left, right = _alike_pairs(photos[pictures])
    if not len(left):
        return groups
    from scipy.sparse import coo_array, csgraph  # Slow to import, and most sets have no copies.

    links = coo_array((np.ones(len(left)), (pictures[left], pictures[right])), (len(photos),) * 2)
    components: Places = csgraph.connected_components(links, directed=False)[1]
    return components[groups]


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


def _alike_pairs(pictures: Identities) -> NDArray[np.intp]:
    """Returns the places of the pairs that are alike, as two rows."""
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
