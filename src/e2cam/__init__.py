"""Find which parts of an LLM multi-agent system cause its success, and prune the rest.

The public surface is the command line, its config keys and the stored formats. The subpackages
are internal.
"""

from importlib.metadata import version

__version__ = version("e2cam")
__all__ = ["__version__"]
