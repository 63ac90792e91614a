"""Where a job writes, and what it tells its user and W&B."""
