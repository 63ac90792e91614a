"""The simulated reply when OFA-MAS asks for a question and a team to go with it."""

import json
import random

from e2cam.designers.shapes import forward_links
from e2cam.designers.written_pairs import EXAMPLE_PREFIX, ROLE_BULLET, SIZE_PREFIX


def write_pair(prompt: str, noise: random.Random) -> str:
    """The prompt's own example, with a random team. It gives away nothing about the world."""
    instructions, _, example = prompt.partition(EXAMPLE_PREFIX)
    lines = instructions.splitlines()
    offered = [
        line.removeprefix(ROLE_BULLET).partition(":")[0]
        for line in lines
        if line.startswith(ROLE_BULLET)
    ]
    size = int(instructions.partition(SIZE_PREFIX)[2].split()[0])
    roles = noise.choices(offered, k=size)
    edges = forward_links("random", range(1, size + 1), noise)
    return json.dumps({"question": example, "roles": roles, "edges": edges})
