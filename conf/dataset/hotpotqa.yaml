name: hotpotqa
split: null # null: the 500 training questions when labelling, and the 500 test ones when evaluating
guessable: true # false leaves out yes or no, answers that stand in the question, and nationalities
