"""The encoders. `base` says what one is, and lists them."""
