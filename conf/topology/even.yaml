_target_: e2cam.designers.topology.RecordedTeam
name: even # see data/teams
