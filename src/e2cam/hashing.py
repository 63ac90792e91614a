"""Digests and seeds that are equal in every process and release: stored calls depend on them."""

import hashlib
import json

_spelled = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode  # dumps builds one a call


def digest(*parts: object) -> str:
    """The SHA-256 of JSON-serialisable values, in hex."""
    return hashlib.sha256(_spelled(parts).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """A 31-bit seed, which every server accepts (llama.cpp's are 32-bit, and -1 is unseeded)."""
    return int(digest(*parts)[:8], 16) >> 1


def question_digest(question: str) -> str:
    """Names a task by its words, since ids differ between files."""
    return digest(question.casefold().split())[:16]
