"""The commands. Hydra and W&B live only here."""
