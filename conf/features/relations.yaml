_target_: e2cam.explainer.relations.Relations
between_agents: true # false: only how texts relate to the question
