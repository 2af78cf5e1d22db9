name: external  # one that phicap does not have: it needs data.features, and captions no photos
