"""Hydra configs. The package ships this folder as `phicap.configs`."""
