"""What the commands do: plain functions from typed configs to results."""
