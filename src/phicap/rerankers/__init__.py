"""Rerankers, which reorder or rewrite the captions that a model has found."""
