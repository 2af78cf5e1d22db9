hub: true
name: ""        # a vision model on the Hugging Face hub, such as google/siglip-base-patch16-224
revision: null  # a branch, tag or commit; null is the cached copy, or else the newest
