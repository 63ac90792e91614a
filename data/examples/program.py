"""A small team on the plain `openai` client. It knows nothing of e2cam: see docs/programs.md."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from openai import OpenAI

SOLVER = "You are a solver. Work the problem out in one line of arithmetic, with no words."
POET = "You are a poet. Write one short line of verse on the problem, with no numbers."
REPORTER = 'You are a reporter. Reply only with "Answer:" and the number.'


def answer(question: str, url: str | None = None) -> str:
    client = OpenAI(base_url=url)  # with None, it reads OPENAI_BASE_URL

    def ask(role: str, text: str, max_tokens: int = 32) -> str:
        role += " /no_think"  # or Qwen3 and SmolLM3 would spend their few tokens on thinking
        messages = [{"role": "system", "content": role}, {"role": "user", "content": text}]
        reply = client.chat.completions.create(
            model=os.environ["OPENAI_MODEL"], messages=messages, max_tokens=max_tokens
        )
        return reply.choices[0].message.content

    with ThreadPoolExecutor() as pool:
        work, verse = pool.map(ask, [SOLVER, POET], [question, question])
    return ask(REPORTER, f"Problem: {question}\n\nSolver: {work}\n\nPoet: {verse}", 8)


if __name__ == "__main__":
    print(answer(sys.stdin.read()))
