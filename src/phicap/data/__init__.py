"""Caption sets: one type, a reader for each format, images, and generated scenes."""
