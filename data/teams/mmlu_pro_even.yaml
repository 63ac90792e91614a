# Five models of similar strength, which vote. For llm=recorded dataset=mmlu_pro.
nodes:
  - {id: qwen1.5-72b, role: Solver, prompt: Solve the task., model: Qwen1.5-72B-Chat}
  - {id: llama-3_1-8b, role: Solver, prompt: Solve the task., model: Meta-Llama-3_1-8B-Instruct}
  - {id: mathstral-7b, role: Solver, prompt: Solve the task., model: mathstral-7B}
  - {id: mixtral-8x7b, role: Solver, prompt: Solve the task., model: Mixtral-8x7B-Instruct-v0.1}
  - {id: phi-3-mini-4k, role: Solver, prompt: Solve the task., model: Phi-3-mini-4k-instruct}
decider: vote
