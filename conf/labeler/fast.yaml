_target_: e2cam.labeling.e2.options.FastOptions
