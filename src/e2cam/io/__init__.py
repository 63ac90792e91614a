"""Files to rows and back, atomic writes, downloads and limits."""
