Pitfalls: 0.443098
Steps: 0.443098
plan: 0.443098
problem: 0.443098
write: 0.443098
