# Five models of very different strength, which vote. For llm=recorded dataset=gsm8k.
nodes:
  - {id: gemma-2-2b, role: Solver, prompt: Solve the task., model: gemma-2-2b-it}
  - {id: llama-3.1-8b, role: Solver, prompt: Solve the task., model: Meta-Llama-3.1-8B-Instruct}
  - {id: claude-3-haiku, role: Solver, prompt: Solve the task., model: claude-3-haiku-20240307}
  - {id: qwen2-72b, role: Solver, prompt: Solve the task., model: Qwen2-72B-Instruct}
  - {id: gpt-4o-mini, role: Solver, prompt: Solve the task., model: gpt-4o-mini-2024-07-18}
decider: vote
