"""One interface for the explainer and for every rule that it is measured against."""
