stages:
  - id: plan
    role: Planner
    prompt: Plan a solution.
    reads: [problem]
    fields:
      - {name: Steps, type: list, description: the main steps}
      - {name: Pitfalls, description: corner cases}
    review: {role: Lead, prompt: Check the plan.}
  - id: design
    role: Designer
    prompt: Name the parts.
    reads: [Steps]
    fields:
      - {name: Parts, description: the functions}
  - id: write
    role: Coder
    prompt: Follow the plan.
    reads: [problem, Pitfalls, design]
    fields:
      - {name: code, type: code, description: the whole program}
    runs_code: 1
