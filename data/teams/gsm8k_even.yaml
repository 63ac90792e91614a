# Five models of similar strength, which vote. For llm=recorded dataset=gsm8k.
nodes:
  - {id: gemma-2-9b, role: Solver, prompt: Solve the task., model: gemma-2-9b-it}
  - {id: llama-3.1-8b, role: Solver, prompt: Solve the task., model: Meta-Llama-3.1-8B-Instruct}
  - {id: phi-3.5-mini, role: Solver, prompt: Solve the task., model: Phi-3.5-mini-instruct}
  - {id: qwen2-7b, role: Solver, prompt: Solve the task., model: Qwen2-7B-Instruct}
  - {id: llama-3-8b, role: Solver, prompt: Solve the task., model: Meta-Llama-3-8B-Instruct}
decider: vote
