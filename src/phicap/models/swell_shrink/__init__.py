"""Swell-shrink: an image swells into boxed phrases, which shrink into one caption."""
