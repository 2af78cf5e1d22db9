"""The swell: from an image to boxed phrases (swell-shrink paper, section 3.1)."""
