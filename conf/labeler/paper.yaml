name: paper
repetitions: 5 # M
paired: false # true: share seeds, and so calls, between the intact team and each removal
nodes: incident # or removal, which also runs the team without each agent
alpha: 0.8 # the weight of the task effect
beta: 0.2 # the weight of the change in entropy
normalise: graph_max # or none
scale_entropy: true # divide by log M
equivalence: answer # or correctness
