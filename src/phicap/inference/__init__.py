"""Loading a finished run, and captioning with it."""
