name: shipped
team: even # five recorded models of the data set, which vote: see data/teams
