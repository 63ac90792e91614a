_target_: e2cam.explainer.losses.bce.BCE
