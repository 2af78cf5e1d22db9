"""Saving a model's captions as a data set, so that a stopped job goes on where it was."""
