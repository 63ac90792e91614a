"""Losses over the agents or the edges of a batch. docs/explainer.md gives their interface."""
