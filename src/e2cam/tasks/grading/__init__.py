"""Reading the answer in a reply, and judging it."""
