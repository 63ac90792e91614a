"""Checked settings: the typed arguments of the workflows, by config group."""
