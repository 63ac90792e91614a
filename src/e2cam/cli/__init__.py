"""From typed words to a workflow's settings, alone or in a sweep."""
