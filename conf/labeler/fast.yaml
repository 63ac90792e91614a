name: fast
repetitions: 5 # at most; a part stops once it is settled, or when max_calls is spent
joint: true # find redundant parts with joint removals, and keep one of each set
agent_weight: 0.5 # of the agents' own answers, beside the final one; 0: they are not graded
