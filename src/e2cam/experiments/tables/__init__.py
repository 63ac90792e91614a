"""The papers' tables, and ours on recorded teams."""
