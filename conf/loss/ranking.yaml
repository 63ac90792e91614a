_target_: e2cam.explainer.losses.ranking.Ranking
