_target_: e2cam.explainer.targets.Worth
