# The demo's team. Its prompts ask for one line, which suits a very small model.
nodes:
  - id: solver
    role: Solver
    prompt: |
      Example task: A van holds 7 boxes. How many boxes do 3 vans hold?
      Example reply: 7 boxes x 3 vans = 21 boxes. Answer: 21
  - id: guesser
    role: Guesser
    prompt: Reply with the number only.
  - id: tutor
    role: Tutor
    prompt: Show the sum in one short sentence.
  - id: checker
    role: Checker
    prompt: Check the messages, then show the sum in one short sentence.
edges:
  - {source: solver, target: tutor}
  - {source: guesser, target: tutor}
  - {source: solver, target: checker}
  - {source: tutor, target: checker}
decider: vote
