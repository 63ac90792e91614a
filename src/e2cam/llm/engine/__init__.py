"""Batched generation with transformers. Only the local back end imports this, as it starts."""
