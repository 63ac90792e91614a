"""Runs a team on a task and returns a trace; roles and prompts."""
