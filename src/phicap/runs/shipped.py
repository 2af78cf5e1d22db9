"""The runs that come with phicap, by their names."""

from phicap.utils.files import BUNDLED

EVERYDAY, PHOTO_MODEL = BUNDLED / "everyday", BUNDLED / "photo_model"
SHIPPED = {"everyday": EVERYDAY, "bundled": PHOTO_MODEL}
