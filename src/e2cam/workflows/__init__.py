"""Each job as `run(settings) -> Result`, which the commands and the Python API both call."""
