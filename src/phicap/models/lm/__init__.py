"""A pretrained language model writes the caption. `model.py` joins the other files."""
