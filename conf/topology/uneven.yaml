name: shipped
team: ${oc.select:dataset.name,gsm8k}_uneven # a file in data/teams, for llm=recorded
