"""A module for each command, with its `Settings` and `run`."""
