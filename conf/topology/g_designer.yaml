_target_: e2cam.designers.options.GDesignerOptions
limit: ${oc.select:limit,null}
