"""Splitting captions into an abbreviated sentence and noun phrases (paper, section V)."""
