nodes:
  - {id: a, role: Critic}
  - {id: b, role: Doctor, sampling: {temperature: 0.3}}
edges:
  - {source: a, target: b}
  - {source: b, target: a, temporal: true}
rounds: 2
