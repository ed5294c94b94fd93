"""The Python steps of the recipes. path.sh puts this package on the path."""
