"""One module or package for each value of `model`. Each names its class `MODEL`."""
