"""Tokens, the vocabulary, and the captions that models write."""
