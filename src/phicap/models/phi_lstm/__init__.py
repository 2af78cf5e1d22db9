"""phi-LSTM: Tan and Chan, "Phrase-based Image Captioning with Hierarchical LSTM Model"."""

from phicap.models.phi_lstm.model import PhiLSTM

MODEL = PhiLSTM
