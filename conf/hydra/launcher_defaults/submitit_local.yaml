# @package hydra.launcher
timeout_min: 240
