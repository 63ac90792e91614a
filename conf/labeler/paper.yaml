_target_: e2cam.labeling.e2.paper.PaperOptions
