# @package dataset
# null: calibration when labelling, and test when evaluating. Or holdout, and for gsm8k, math and
# mmlu_pro also train and rest.
split: null
