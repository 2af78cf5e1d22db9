"""Photos that lie inside tar or Parquet shards, and are read in place."""
