"""The swell-shrink paper's Tables 2 to 4."""
