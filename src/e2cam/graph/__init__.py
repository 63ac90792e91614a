"""Immutable teams, budgets, and the projection of scores onto a smaller valid team."""
