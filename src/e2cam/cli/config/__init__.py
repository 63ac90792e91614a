"""Config groups, as checked and typed settings."""
