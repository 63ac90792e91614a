from e2cam.workflows.stages.labelling import cam_labeler as cam_labeler
