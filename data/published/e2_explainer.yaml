# The paper's figures, not ours. We read them in summaries of the paper, so most cells are unknown.
# A cell is for 5 agents at E25+N20 unless it says otherwise.
# second_hand marks a figure that we found in only one third-party note.
source: E2-Explainer (arXiv 2608.12921), with Qwen3-8B
mean_of: [mmlu, gsm8k, multiarith, svamp, aqua, humaneval]
tables:
  e2_main:
    cells:
      - {dataset: mean, topology: g_designer, pruner: none, accuracy: 89.63}
      - {dataset: mean, topology: g_designer, pruner: explainer, accuracy: 90.71, tokens_saved: 25.10}
      - {dataset: mean, topology: agent_prune, pruner: explainer, delta: 0.58}
      - {dataset: mean, topology: arg_designer, pruner: explainer, delta: 0.44}
      - {dataset: mean, topology: ofa_mas, pruner: explainer, delta: 0.53}
    remarks:
      - The designers' mean token savings lie between 20.1% and 25.6%.
      - Of 24 pairs of designer and benchmark, 16 gain accuracy and 1 stays equal. They save 10.6% to 44.0% of tokens.
  e2_scale:
    cells:
      - {dataset: mmlu, topology: g_designer, agents: 6, pruner: none, accuracy: 79.43}
      - {dataset: mmlu, topology: g_designer, agents: 6, pruner: explainer, accuracy: 81.70, tokens_saved: 10.16}
      - {dataset: humaneval, topology: g_designer, agents: 6, pruner: none, accuracy: 89.26}
      - {dataset: humaneval, topology: g_designer, agents: 6, pruner: explainer, accuracy: 90.08, tokens_saved: 19.38}
    remarks:
      - We could not confirm which designer made its six-agent teams, and assume G-Designer.
  e2_ablation:
    remarks:
      - Both signals together beat the task signal alone, and losing the task signal hurts more.
  e2_handcrafted:
    cells:
      - {dataset: aqua, topology: star, pruner: none, accuracy: 83.90, second_hand: true}
      - {dataset: aqua, topology: star, pruner: explainer, accuracy: 85.82, second_hand: true}
      - {dataset: humaneval, topology: star, pruner: none, accuracy: 83.25, second_hand: true}
      - {dataset: humaneval, topology: star, pruner: explainer, accuracy: 86.13, second_hand: true}
      - {dataset: humaneval, topology: layered, pruner: explainer, accuracy: 89.11, second_hand: true}
      - {dataset: mmlu, topology: complete, pruner: explainer, delta: 1.04, second_hand: true}
    remarks:
      - Of 30 pairs of shape and benchmark, 26 lose no accuracy. They save 7.93% to 36.5%† of tokens.
  e2_budgets:
    cells:
      - {dataset: mean, topology: g_designer, pruner: none, accuracy: 89.63}
      - {dataset: mean, topology: g_designer, pruner: explainer, accuracy: 90.71, tokens_saved: 25.10}
      - {dataset: mean, topology: g_designer, budget: E25+N40, pruner: none, accuracy: 89.63}
      - {dataset: mean, topology: g_designer, budget: E25+N40, pruner: explainer, accuracy: 88.71, tokens_saved: 42.63}
  e2_redundancy:
    remarks:
      - It masks 5% to 80% of the edges in steps of 5, with ten seeds each.† We found none of its figures.
