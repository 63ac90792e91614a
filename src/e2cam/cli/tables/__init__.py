"""The papers' tables, which `e2cam reproduce` makes."""
