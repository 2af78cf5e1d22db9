defaults:
  - _self_
  - encoder: dinov2_small
  - chunker: builtin
  - model: phi_lstm
  - data: scenes  # after the others, because a data set may change their defaults
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
device: auto   # auto (CUDA, then MPS, then CPU), cpu, cuda, cuda:N or mps
run_dir: null  # null makes a new folder under runs/; a run's folder resumes that run
init_from: null  # a run to fine-tune, or `everyday`; it sets the model and encoder
metrics: []    # plug-ins' metrics to add to the validation scores, as in metrics=[NAME]
loggers: []    # where the curves go beside TensorBoard: [wandb], [mlflow] or both

data:
  root: data/${data.name}
  captions: null           # the caption file, where it is not at its usual place under the root
  images: null             # the image folder, likewise
  features: null           # in place of extraction: an .npz, a folder of .npy, or vgg_feats.mat
  also: []                 # more data sets' folders, whose training images are added: [A, B]
  text: null               # a file of captions that have no photo: see docs/better-captions.md
  image_column: null       # a table's columns, where their names are not among the usual ones
  caption_column: null
  split_column: null
  table: null              # a workbook's sheet or a JSON file's key, where several hold captions
  parts: null              # a text's lines, or a list's words, are `one` caption or `several`
  encoding: null           # of the caption files, where it is not UTF-8: cp1252, utf-16, …
  score_tokenizer: ptb     # pycocoevalcap's; `words` or `characters` for scripts that it cannot cut
  val_share: 0.1           # of the images, where the files give no split
  test_share: 0.1
  limit: null              # so many images of each split, for a quick trial
  skip_missing: false      # leave out the images whose file is missing, where it would refuse
  shuffle_features: false  # a control: each image gets another image's features
  regions: null            # for the swell: Visual Genome's regions, or Flickr30k Entities' folder
  region_images: null      # their photos, where they do not lie beside them
  phrases: null            # DenseCap's results.json, in place of the swell
  version: 2               # of the rules for reading and splitting; a stored run keeps its own

encoder:
  weights: null  # a local file, or a folder for encoder=hub, in place of the download
  batch_size: 16  # photos encoded at once
  reduce_jpegs: true  # decode a large JPEG at down to an eighth of its size: quicker, and lossy
  precision: float32  # bfloat16 is several times as quick on hardware made for it, and lossy
  train: null  # null keeps it frozen; last_N trains its last N blocks, and `all` the whole
  learning_rate: 5.0e-5  # for those
  augment: [crop, color]  # of the photos, when it is trained; `flip` would swap left and right

model:  # each model's file adds its own keys
  standardise: true  # by the training features' mean and deviation
  feature_dropout: 0.2

search:
  bs: 5                  # the beam's width
  prune_by: mean         # rank hypotheses by their mean log probability, or by the `sum`
  length_exponent: 0.7   # the beam's winner has the best log probability / length^this
  beams_per_batch: 4096  # hypotheses searched at once, over all the images of a batch
  consensus: 0.0         # rerank the beam by the captions of like training images; try 1.5
  consensus_by: neighbours     # or by a `regression` on them, with which a run holds no caption
  consensus_word_penalty: 0.0  # what each word costs a caption there
  open_vocabulary: false       # name things from the noun bank; for phi-LSTM on siglip_base
  check: false                 # drop the phrases that a detector cannot find in the photo
  check_threshold: 0.3         # the least support that a phrase needs there
  check_weight: 1.0            # of the log₂ support of a caption's weakest phrase, in its score
  rerankers: []                # plug-ins that then reorder the beam, as in search.rerankers=[NAME]
  temperature: null  # with any of these three, captions are sampled, and `bs` is how many
  top_k: null
  top_p: null
  seed: 0            # of sampling

text:
  min_count: 5         # words seen less often in training are not in the vocabulary
  rare_words: unknown  # they become the unknown-word token; the paper's way is `drop`
  tokenizer: words     # "2.5", "don't" and "t-shirt" stay whole; the paper's is `alphanumeric`
  keep_case: false
  keep_punctuation: false
  house_style: true    # with init_from: keep the frame, case and last mark that the captions share

train:
  epochs: 11
  batch_size: 300       # captions
  optimizer: adamw      # paper: rmsprop
  learning_rate: 0.004  # the peak; paper: 0.001
  beta1: 0.9            # AdamW's first β
  epsilon: 1.0e-8       # added to the divisor of each step; a large one slows rare words' weights
  schedule: one_cycle   # paper: constant; swell-shrink's: halving
  halve_every: 10       # epochs, for that schedule
  weight_decay: 0.01    # AdamW's decoupled decay or, with RMSprop, λ of Eq. 14
  max_gradient_norm: 5  # null does not clip
  max_gradient_value: null
  precision: auto       # of training's matrix products: float32, bfloat16 or float16
  monitor: cider        # what picks the best epoch: validation `cider`, or `loss`, which is quicker
  val_images: 5000      # training validates on at most so many images; null takes all
  patience: 5           # stop after this many epochs without a new best; null never stops early
  checkpoint_minutes: 5  # between saves within an epoch
  accumulate: 1         # cuts each batch into so many parts, so that it fits a small GPU
  workers: null         # processes that prepare batches; null has some only for photos on a GPU
  deterministic: false  # kernels with which a GPU repeats a run exactly, and more slowly

text_stage:  # swell-shrink's first stage, on the photos' captions and those of data.text together
  epochs: 2  # 0 skips it
  batch_size: 300
  learning_rate: 0.004
  weight_decay: 0.05

self_critical:  # a last stage, in which CIDEr-D rewards the captions of the model's own beam
  epochs: 0
  batch_size: 32        # images
  captions: 5           # of each image
  learning_rate: 0.0002

hydra:
  output_subdir: null  # a run folder holds its own config
