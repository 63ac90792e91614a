format: e2cam-pipeline/1
name: planner
stages:
  - id: plan
    role: Planner
    prompt: Plan a solution. Write no code.
    reads: [problem]
    fields:
      - {name: Steps, category: Design, type: list, description: the main steps}
      - {name: Pitfalls, category: Analysis, description: corner cases}
  - id: write
    role: Coder
    prompt: Follow the plan.
    reads: [problem, plan]
    fields:
      - {name: code, type: code, description: the whole program}
    review: {role: Reviewer, prompt: Look for faults., rounds: 2}
