"""Loading tasks, extracting answers, and grading them, with programs in a sandbox."""
