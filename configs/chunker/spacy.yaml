name: spacy
model: en_core_web_md  # an installed English pipeline, or its folder
