# A pretrained captioner, as in `--run hf:HuggingFaceTB/SmolVLM-256M-Instruct`, has these keys
# beside those under `search` in config.yaml. It only writes captions, and cannot be trained.
search:
  prompt: null         # null asks for a short caption, in the way that the model expects
  max_new_tokens: null # null lets it end by itself, within 1,024
  max_pixels: 1048576  # a larger photo is scaled down, since some models' tokens grow with it
  split_images: null   # false is much quicker for a model that cuts a photo into tiles
  precision: null      # float32 on a CPU, else the weights' own; bfloat16 is quicker on some CPUs
  bs: 1
  beams_per_batch: 1   # more is quicker on a GPU, and may round otherwise than transformers does

encoder:
  batch_size: 1
