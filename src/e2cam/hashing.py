"""Digests and seeds that are equal in every process and release: stored calls depend on them."""

import hashlib
import json


def digest(*parts: object) -> str:
    """The SHA-256 of JSON-serialisable values, in hex."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """A 31-bit seed, which every server accepts (llama.cpp's are 32-bit, and -1 is unseeded)."""
    return int(digest(*parts)[:8], 16) >> 1


def question_digest(question: str) -> str:
    """Names a task by its words, since ids differ between files."""
    return digest(question.casefold().split())[:16]
