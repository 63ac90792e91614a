"""The data sets, and users' own task files."""
