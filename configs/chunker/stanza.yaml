name: stanza
parse: dependency  # or constituency, which the paper compares
