_target_: e2cam.designers.specialists.SpecialistsTeam
