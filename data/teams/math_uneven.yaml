# Five models of very different strength, which vote. For llm=recorded dataset=math.
nodes:
  - {id: qwen2.5-3b, role: Solver, prompt: Solve the task., model: Qwen2.5-3B-Instruct}
  - {id: llama-3.1-8b, role: Solver, prompt: Solve the task., model: Meta-Llama-3.1-8B-Instruct}
  - {id: gemma-2-27b, role: Solver, prompt: Solve the task., model: gemma-2-27b-it}
  - {id: llama-3.1-70b, role: Solver, prompt: Solve the task., model: Meta-Llama-3.1-70B-Instruct}
  - {id: qwen2.5-72b, role: Solver, prompt: Solve the task., model: Qwen2.5-72B-Instruct}
decider: vote
