"""A program as it stands, measured and pruned by being its OpenAI-style endpoint."""
