"""The swells, which turn photos into regions: boxes that each have a phrase."""
