"""One async interface to language models: its back ends, retries and the call store."""
