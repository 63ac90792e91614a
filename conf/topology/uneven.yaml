name: shipped
team: uneven # five recorded models of the data set, which vote: see data/teams
