"""Swell-shrink's second half. The first, which finds the regions, is `phicap.regions`."""

from phicap.models.swell_shrink.model import SwellShrink

MODEL = SwellShrink
