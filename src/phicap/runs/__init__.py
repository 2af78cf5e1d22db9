"""The run folder, and captioning from it."""
