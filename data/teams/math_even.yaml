# Five models of similar strength, which vote. For llm=recorded dataset=math.
nodes:
  - {id: qwen2.5-7b, role: Solver, prompt: Solve the task., model: Qwen2.5-7B-Instruct}
  - {id: qwen2.5-32b, role: Solver, prompt: Solve the task., model: Qwen2.5-32B-Instruct}
  - {id: gpt-4o-mini, role: Solver, prompt: Solve the task., model: gpt-4o-mini-2024-07-18}
  - {id: claude-3-5-haiku, role: Solver, prompt: Solve the task., model: claude-3-5-haiku-20241022}
  - {id: mistral-large-2, role: Solver, prompt: Solve the task., model: Mistral-Large-2}
decider: vote
