"""The explainer that decides as a run unfolds: who speaks, what they read, and when to stop."""
