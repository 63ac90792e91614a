"""Splitting a job by task among machines, and what a merge needs to join it again."""
