"""Paired comparisons of pruned and unpruned teams."""
