_target_: e2cam.explainer.losses.regression.Regression
scale: 4.0 # the logit for an effect of 1
