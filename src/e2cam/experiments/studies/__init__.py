"""Studies of e2cam itself, which `e2cam bench` runs."""
