_target_: e2cam.Simulated
sampling: {} # changes to e2cam.Sampling
