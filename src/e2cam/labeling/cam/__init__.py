"""CAM: corrupts the features of a code pipeline, to find the minimal sets that break it."""
