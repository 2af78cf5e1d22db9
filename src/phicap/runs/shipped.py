"""The runs that come with phicap, by their names."""

from phicap.utils.files import BUNDLED

EVERYDAY = BUNDLED / "everyday"
SHIPPED = {"everyday": EVERYDAY}
