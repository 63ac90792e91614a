"""The GNN that scores a team for a question and a budget, with no LLM call."""
