"""One module for each value of `chunker`. Each names its class `CHUNKER`."""
