"""Each job as `run(Settings) -> Result`, which the commands and the Python API both call."""
