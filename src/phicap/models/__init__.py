"""The captioning models, and the ensemble, consensus and self-critical wrappers around them."""
