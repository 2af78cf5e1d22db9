"""Batched beam search. It knows tensors, not models."""
