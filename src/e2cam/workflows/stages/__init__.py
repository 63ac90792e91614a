"""The steps that several workflows, and the papers' tables, share."""
