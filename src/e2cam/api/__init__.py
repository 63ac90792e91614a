"""What `import e2cam` offers: the work of the commands, as typed functions."""
