name: corenlp
parse: dependency  # or constituency, which the paper compares
