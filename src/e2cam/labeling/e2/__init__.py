"""E2-Explainer's labelers, which remove the edges and agents of a team."""
