"""The stress suite behind `plait stress`. Its Python names are internal."""
