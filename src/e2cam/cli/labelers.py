"""The `labeler` config group, for teams."""

from e2cam.attribution.options import LabelerOptions

LabelerSettings = LabelerOptions
