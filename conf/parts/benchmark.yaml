# @package dataset
split: null # null: calibration when labelling, and test when evaluating
