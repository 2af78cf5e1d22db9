"""The steps of build_checker.py."""
