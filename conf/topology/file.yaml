_target_: e2cam.designers.topology.TeamFile
