name: specialists # the team of dataset=specialists
