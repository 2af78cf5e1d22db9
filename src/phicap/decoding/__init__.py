"""Beam search, ensembles and consensus know tensors and decoders, but no model."""
