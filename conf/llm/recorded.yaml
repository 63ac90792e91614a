_target_: e2cam.Recorded
sampling: {} # changes to e2cam.Sampling
