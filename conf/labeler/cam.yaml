name: cam
# Tried in turn on each feature, until one's corruption passes the check.
operators: [llm, llm, llm, comparison, number, signature, name, drop, borrow]
nli: cross-encoder/nli-deberta-v3-base # finds contradictions; null: no check, as in the paper
search: group # or paper, exhaustive
max_executions: 100 # for each problem; not for exhaustive
max_size: 5 # of a cause
patience: 10 # paper: so many sets in a row that do not fail end a size
overlap: false # paper: true lets a larger cause share features with a smaller one
encoder: sentence-transformers/all-MiniLM-L6-v2 # for that check, and the paper's influence sets
threshold: 0.5 # a feature has changed below this similarity
audits: 2 # group: sets that are run although a larger one passed
confirm: 3 # runs on fresh seeds of each cause, and of each set that lacks one of its features
paraphrases: 3 # runs of the control
retest: false # run each cause again on a fresh seed: corrupted anew, and paraphrased
fresh_temperature: 0.7 # of those three kinds of run
repetitions: 1 # of the unperturbed run and of each omission
omit_features: true # measure the effect of omitting each feature
hide_readings: true # measure the effect of hiding each feature from each stage that reads it
baselines: true # also ask the LLM, and remove each stage
ranking: [] # your own, most important first, for Kendall's τ
