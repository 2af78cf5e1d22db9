"""The least that captioning a photo could do: load the encoder, and encode the photo."""

import sys

import numpy as np
import torch
from PIL import Image
from transformers import SiglipVisionModel

if __name__ == "__main__":
    network = SiglipVisionModel.from_pretrained(sys.argv[1], local_files_only=True)
    image = Image.open(sys.argv[2]).convert("RGB").resize((224, 224))
    pixels = np.asarray(image) / 127.5 - 1
    with torch.no_grad():
        network(torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None])
