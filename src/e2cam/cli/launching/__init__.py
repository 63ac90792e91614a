"""From typed words to a running command, alone or in a sweep."""
