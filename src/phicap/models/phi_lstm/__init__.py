"""phi-LSTM: Tan and Chan, "Phrase-based Image Captioning with Hierarchical LSTM Model"."""
