"""Each command has one file here. Only this package knows the terminal."""
