_target_: e2cam.designers.options.ArgDesignerOptions
limit: ${oc.select:limit,null}
