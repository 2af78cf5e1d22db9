import torch

from phicap.inputs.maps import MapStore, compact, expand
from tests.helpers import few_scenes
from tests.inputs.test_encoders import encoder


def test_a_compact_map_is_within_half_a_level_in_channels_of_any_scale():
    torch.manual_seed(0)
    maps = torch.randn(3, 4, 16, 16) * torch.tensor([1e-3, 1, 1e3, 0])[:, None, None]
    rows, spans = compact(maps), maps.amax((2, 3)) - maps.amin((2, 3))
    assert ((expand(rows) - maps).abs().amax((2, 3)) <= spans / 255 * 0.501).all()
    assert rows.nbytes < maps.numel() * 1.04


def test_the_store_keeps_each_images_map_on_disk(empty_cache):
    pixels, paths = encoder("pixels"), [image.path for image in few_scenes().splits["train"][:20]]
    MapStore(pixels).maps(paths[5:])
    maps = MapStore(pixels).maps(paths)
    assert maps.matrix.filename.is_relative_to(empty_cache)
    expected = pixels.encode([pixels.preprocess(paths[at]) for at in (19, 0)])[1]
    torch.testing.assert_close(maps[[19, 0]], expected, atol=0.03, rtol=0)
