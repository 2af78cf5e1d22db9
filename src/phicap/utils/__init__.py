"""What all parts share: files, devices, ranks, progress, limits and the registry."""
