agents: 5
rounds: 1
decider: null # null: an LLM judge; `vote`; or the judge's prompt
roles: [] # built-in roles, dealt out in turn; empty: the pool of the task's domain
