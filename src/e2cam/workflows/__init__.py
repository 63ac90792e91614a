"""Each job as one typed function, which the commands and the Python API both call."""
