"""One file for each command. Only this package knows Hydra and the terminal."""
