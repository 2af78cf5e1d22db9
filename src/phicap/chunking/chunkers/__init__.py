"""The chunkers. The module `base` defines their interface, and lists them."""
