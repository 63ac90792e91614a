_target_: e2cam.designers.options.OfaMasOptions
limit: ${oc.select:limit,null}
