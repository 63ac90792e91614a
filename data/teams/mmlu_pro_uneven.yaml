# Five models of very different strength, which vote. For llm=recorded dataset=mmlu_pro.
nodes:
  - {id: mistral-7b, role: Solver, prompt: Solve the task., model: Mistral-7B-Instruct-v0.2}
  - {id: c4ai-command-r, role: Solver, prompt: Solve the task., model: c4ai-command-r-v01}
  - {id: llama-3_1-8b, role: Solver, prompt: Solve the task., model: Meta-Llama-3_1-8B-Instruct}
  - {id: llama-3-70b, role: Solver, prompt: Solve the task., model: Meta-Llama-3-70B}
  - {id: llama-3_1-70b, role: Solver, prompt: Solve the task., model: Meta-Llama-3_1-70B-Instruct}
decider: vote
