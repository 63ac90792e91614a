_target_: e2cam.Server
sampling: {} # changes to e2cam.Sampling
