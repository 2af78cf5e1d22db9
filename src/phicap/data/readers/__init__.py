"""One module for each caption format."""
