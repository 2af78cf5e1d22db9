"""Composing configs and launching sweeps. Only this package knows Hydra."""
