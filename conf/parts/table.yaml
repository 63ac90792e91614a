# @package table
method: e2
train_on: g_designer # the topology whose graphs are labelled; null: each one's own
splits: [calibration, test] # to label, and to evaluate
train_datasets: [] # to label; empty: those that are tested
train_limit: null # the most tasks to label of a data set
test_limit: null # the most test tasks of a data set
guessable: true # false: only those questions of two_wiki and hotpotqa whose answer cannot be guessed
paper_labels: 0 # on so many tasks with marks, compare the paper's labels with ours
fidelity: false # true: label with no gold answers
fast_labels: true # add a row that learns from our default labels
topologies: [g_designer]
agents: [] # team sizes to test; empty: the topology's own
budgets: [E25+N20]
explainers: {} # by arm: the changes to labeler.* that it learns from
controls: [] # more pruners, as `e2cam evaluate` names them
baselines: [] # direct, chain_of_thought, self_consistency
figure: changes # or pareto, curve, panels
