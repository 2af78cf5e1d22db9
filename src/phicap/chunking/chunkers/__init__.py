"""The chunkers. `base` says what one is, and lists them."""
