"""One module for each value of `encoder`. Each names its class `ENCODER`."""
