_target_: e2cam.Local
sampling: {} # changes to e2cam.Sampling
