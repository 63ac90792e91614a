_target_: e2cam.designers.topology.RecordedTeam
name: uneven # see data/teams
