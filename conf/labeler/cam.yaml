_target_: e2cam.labeling.cam.options.CamOptions
