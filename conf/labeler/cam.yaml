_target_: e2cam.labeling.cam.settings.CamOptions
