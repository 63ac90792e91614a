"""Produces a run of a team on a task; roles and prompts."""
