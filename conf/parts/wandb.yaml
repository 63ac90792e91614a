# @package wandb
mode: auto # online with a login and offline without; or online, offline, disabled
project: e2cam
entity: null
group: null
