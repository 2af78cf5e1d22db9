"""One file for each command. Only this package knows the terminal."""
