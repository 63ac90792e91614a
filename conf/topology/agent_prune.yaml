_target_: e2cam.designers.options.AgentPruneOptions
limit: ${oc.select:limit,null}
