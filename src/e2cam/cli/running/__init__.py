"""The stages of work that commands and tables share."""
