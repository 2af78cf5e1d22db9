"""This package makes what a model reads of an image, with encoders, caches and batches."""
