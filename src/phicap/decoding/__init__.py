"""Beam search, ensembles and consensus. They know tensors and decoders, but no model."""
