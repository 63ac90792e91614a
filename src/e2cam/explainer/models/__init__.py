"""Networks that score agents and edges. docs/explainer.md gives their interface."""
