"""A back end with a planted causal structure, whose exact effects are known."""
