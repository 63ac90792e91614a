"""Where the settings were. It goes once its importers have moved."""

from e2cam.labeling.e2.fast import FastOptions
from e2cam.labeling.e2.own import OwnOptions
from e2cam.labeling.e2.paper import PaperOptions
from e2cam.labeling.e2.team_labeler import LabelerOptions

__all__ = ["FastOptions", "LabelerOptions", "OwnOptions", "PaperOptions"]
