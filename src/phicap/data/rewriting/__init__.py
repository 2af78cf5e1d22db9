"""Writing a caption file back in its own layout, with some captions changed or left out."""
