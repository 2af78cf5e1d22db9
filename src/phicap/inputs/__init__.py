"""What a model reads of an image: the batch, its source, the encoders and their caches."""
