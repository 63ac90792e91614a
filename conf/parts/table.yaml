# @package table
method: e2
train_on: g_designer # the topology whose graphs are labelled
topologies: [g_designer]
agents: [] # team sizes to test; empty: the topology's own
budgets: [E25+N20]
explainers: {} # by arm: the changes to labeler.* that it learns from
controls: [] # besides random: degree, no_edges, random_tokens
baselines: [] # direct, chain_of_thought, self_consistency
figure: changes # or pareto, curve
