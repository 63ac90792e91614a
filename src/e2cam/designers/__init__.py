"""Proposes the teams to label and to prune."""
