name: file
path: ???
open_ended: false # true: agents are not asked for a short answer, and your own grader judges
columns: # for names that e2cam does not know, as in dataset.columns.choices=[opa,opb,opc]
  id: null
  question: null
  context: null
  documents: null
  answer: null
  choices: null
  test: null
  entry_point: null
  solution: null
  domain: null
  reply: null
