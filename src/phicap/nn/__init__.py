"""This package holds the parts that models are built from."""
