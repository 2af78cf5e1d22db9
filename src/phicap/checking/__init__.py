"""Looking for a caption's phrases in its photo."""
